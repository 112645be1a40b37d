/* The remote client's patience, which the command line leaves at a minute. */
#include <arpa/inet.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "base/io.h"
#include "front/batch/remote/remote.h"

#include <cmocka.h>

/* A worker that answers the first check and then refuses every connection. */
static void *answer_once(void *userdata)
{
    static const char reply[] = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"profiles\": []}";
    const int listen_fd = *(int *)userdata;
    ASB_AUTO_CLOSE int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);
    shutdown(listen_fd, SHUT_RDWR);
    char request[4096];
    if (read(fd, request, sizeof request) > 0)
        asb_write_all(fd, reply, strlen(reply));
    return NULL;
}

static void a_fleet_that_is_gone_is_not_blamed_on_the_job(void **state)
{
    (void)state;
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t size = sizeof address;
    ASB_AUTO_CLOSE int listen_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listen_fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(listen_fd, 1), 0);
    assert_int_equal(getsockname(listen_fd, (struct sockaddr *)&address, &size), 0);
    pthread_t worker;
    assert_int_equal(pthread_create(&worker, NULL, answer_once, &listen_fd), 0);

    char url[64];
    snprintf(url, sizeof url, "http://127.0.0.1:%d", ntohs(address.sin_port));
    setenv("AGENT_SANDBOX_TOKEN", "token", 1);
    setenv("no_proxy", "*", 1);
    const asb_remote_options options = { .urls = url, .cancel_fd = -1, .patience_ms = 100 };
    asb_remote *remote;
    asb_error err;
    assert_int_equal(asb_remote_open(&options, &remote, &err), 0);
    pthread_join(worker, NULL);

    const char *job = "{\"code\": \"\"}";
    json_t *result = NULL;
    assert_int_equal(asb_remote_run(remote, job, &result, &err), -EHOSTUNREACH);
    assert_null(result);
    assert_non_null(strstr(err.message, url));
    asb_remote_free(remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fleet_that_is_gone_is_not_blamed_on_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
