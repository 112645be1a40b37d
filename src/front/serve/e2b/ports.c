/* Decides who reaches a sandbox's ports. */
#include "front/serve/e2b/ports.h"

#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "front/serve/access.h"
#include "front/serve/e2b/keys.h"
#include "front/serve/e2b/pause.h"
#include "front/serve/http/relay.h"
#include "front/serve/routes.h"
#include "sandbox/ports.h"

#define TOKEN_HEADER "E2B-Traffic-Access-Token"

void asb_e2b_choose_domain(asb_server *server)
{
    const asb_serve_config *config = server->config;
    /* Nobody can own a name under .localhost or .invalid. With none, clients would use E2B's. */
    if (config->port_domain)
        snprintf(server->domain, sizeof server->domain, "%s", config->port_domain);
    else if (config->address.loopback)
        snprintf(server->domain, sizeof server->domain, "agent-sandbox.localhost:%u",
                 config->address.endpoint.port);
    else
        snprintf(server->domain, sizeof server->domain, "agent-sandbox.invalid");
}

unsigned asb_e2b_port_of(const asb_server *server, const asb_request *request,
                         char ret_id[ASB_BOX_ID_LENGTH + 1])
{
    const char *host = asb_request_header(request, "Host") ?: "";
    const size_t digits = strspn(host, "0123456789");
    if (digits == 0 || digits > 5 || host[digits] != '-')
        return 0;
    const char *id = host + digits + 1;
    if (strspn(id, "0123456789abcdef") != ASB_BOX_ID_LENGTH || id[ASB_BOX_ID_LENGTH] != '.')
        return 0;
    const char *domain = id + ASB_BOX_ID_LENGTH + 1;
    const size_t length = strcspn(server->domain, ":");
    const unsigned long port = strtoul(host, NULL, 10);
    if (strcspn(domain, ":") != length || strncasecmp(domain, server->domain, length) != 0 ||
        port == 0 || port > UINT16_MAX)
        return 0;
    snprintf(ret_id, ASB_BOX_ID_LENGTH + 1, "%.*s", ASB_BOX_ID_LENGTH, id);
    return (unsigned)port;
}

/* In E2B's words, which its users match on. */
static void reply_unreachable(asb_request *request, const char *id, const char *message)
{
    asb_reply_json(
        request, MHD_HTTP_BAD_GATEWAY,
        json_pack("{ss,ss,si}", "sandboxId", id, "message", message, "code", MHD_HTTP_BAD_GATEWAY));
}

void asb_e2b_admit_traffic(asb_server *server, asb_request *request)
{
    const char *id = request->box_id;
    ASB_AUTO_BOX asb_box *box = asb_boxes_find(&server->boxes, id);
    if (!box) {
        reply_unreachable(request, id, "The sandbox was not found");
        return;
    }
    const bool public = server->config->public_ports && !asb_box_has(box, "private");
    if (!public && !asb_secret_matches(asb_request_header(request, TOKEN_HEADER),
                                       asb_e2b_traffic_token(&server->boxes, id).text))
        asb_reply_problem(request, MHD_HTTP_FORBIDDEN,
                          "send the sandbox's trafficAccessToken as " TOKEN_HEADER "%s",
                          server->config->public_ports ? "" : ", or serve with --public-ports");
}

static void add_host(asb_buf *out, const asb_request *request, const asb_box *box, unsigned port)
{
    const char *mask = json_string_value(json_object_get(box->terms, "mask"));
    const char *gap = mask ? strstr(mask, "${PORT}") : NULL;
    if (gap)
        asb_buf_printf(out, "%.*s%u%s", (int)(gap - mask), mask, port, gap + strlen("${PORT}"));
    else
        asb_buf_add_str(out, mask ?: asb_request_header(request, "Host"));
}

void asb_e2b_pass_traffic(asb_server *server, asb_request *request)
{
    char id[ASB_BOX_ID_LENGTH + 1];
    const unsigned port = asb_e2b_port_of(server, request, id);
    ASB_AUTO_BOX asb_box *box = asb_e2b_reach(server, id);
    if (!box) {
        reply_unreachable(request, id, "The sandbox was not found");
        return;
    }
    asb_error error;
    const int fd = asb_sandbox_dial(box->sandbox, (uint16_t)port, &error);
    if (fd == -ECONNREFUSED) {
        reply_unreachable(request, id, "The sandbox is running but port is not open");
    } else if (fd < 0) {
        asb_reply_error(request, MHD_HTTP_BAD_GATEWAY, &error);
    } else {
        ASB_AUTO_BUF asb_buf host = { 0 };
        add_host(&host, request, box, port);
        asb_reply_relayed(request, fd, asb_buf_str(&host), TOKEN_HEADER);
    }
}
