/* The parser for requests that come out of a sandbox. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "egress/http.h"

static const char *parse(const char *head, asb_http_request *ret)
{
    assert_int_equal(asb_http_head_length(head, strlen(head)), strlen(head));
    return asb_http_parse_request(asb_span_of(head), ret);
}

static void the_host_is_what_follows_the_user_info(void **state)
{
    (void)state;
    asb_http_request request;

    assert_null(parse(
        "GET http://good.test:80@Evil.test./a?b#c HTTP/1.1\r\nHost: good.test\r\n\r\n", &request));
    assert_string_equal(request.endpoint.host.text, "evil.test");
    assert_int_equal(request.endpoint.port, 80);
    assert_true(asb_span_is(request.path, "/a?b"));
    assert_null(parse("GET http://evil.test#@good.test/ HTTP/1.0\n\n", &request));
    assert_string_equal(request.endpoint.host.text, "evil.test");
}

static void an_ambiguous_request_is_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "CONNECT a.test HTTP/1.1\r\n\r\n",
        "CONNECT a.test:443@b.test:443 HTTP/1.1\r\n\r\n",
        "GET http://a.test\\@b.test/ HTTP/1.1\r\n\r\n",
        "GET https://a.test/ HTTP/1.1\r\n\r\n",
        "GET  / HTTP/1.1\r\n\r\n",
        "GET /a b HTTP/1.1\r\n\r\n",
        "GET /a\rb HTTP/1.1\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\n",
        "GET / HTTP/1.1\r\nHost : a\r\n\r\n",
        "GET / HTTP/1.1\r\nA: b\r\n Host: a\r\n\r\n",
        "GET / HTTP/1.1\r\nA: b\rHost: a\r\n\r\n",
        "GET / HTTP/1.1\r\nNoColon\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 1\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: +1\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: 18446744073709551617\r\n\r\n",
        "PUT / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
        "PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    static const char with_nul[] = "CONNECT a.test\0.b.test:443 HTTP/1.1\r\n\r\n";
    asb_http_request request;

    for (size_t i = 0; i < ASB_COUNT(cases); i++)
        if (!parse(cases[i], &request))
            fail_msg("accepted: %s", cases[i]);
    assert_non_null(asb_http_parse_request((asb_span){ with_nul, sizeof with_nul - 1 }, &request));
}

static void a_head_is_bounded_in_bytes_and_fields(void **state)
{
    (void)state;
    static char endless[ASB_HTTP_HEAD_MAX];
    ASB_AUTO_BUF asb_buf head = { 0 };
    asb_http_request request;

    memset(endless, 'a', sizeof endless);
    assert_int_equal(asb_http_head_length(endless, sizeof endless - 1), -EAGAIN);
    assert_int_equal(asb_http_head_length(endless, sizeof endless), -EMSGSIZE);

    asb_buf_add_str(&head, "GET / HTTP/1.1\r\n");
    for (int i = 0; i <= ASB_HTTP_FIELDS_MAX; i++)
        asb_buf_add_str(&head, "A: b\r\n");
    asb_buf_add_str(&head, "\r\n");
    assert_non_null(parse(head.data, &request));
}

/* Feeds a chunked body one byte at a time. Returns how many were used, or the error. */
static int decode_slowly(const char *text, asb_buf *content)
{
    asb_http_body body = { .state = ASB_BODY_CHUNK_SIZE };
    asb_span in = { text, 0 };
    asb_span piece;

    for (;;) {
        int r = asb_http_body_decode(&body, &in, 2, &piece);
        if (r == -EAGAIN && in.at[in.len] != '\0')
            in.len++;
        else if (r < 0 || piece.len == 0)
            return r < 0 ? r : (int)(in.at - text);
        else
            asb_buf_add(content, piece.at, piece.len);
    }
}

static void a_chunked_body_ends_where_it_says(void **state)
{
    (void)state;
    ASB_AUTO_BUF asb_buf content = { 0 };
    const char *text = "3;x=y\r\nabc\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\nGET /";

    assert_int_equal(decode_slowly(text, &content), strlen(text) - strlen("GET /"));
    assert_string_equal(content.data, "abc0123456789");
    assert_int_equal(decode_slowly("2\r\nabc\r\n", &content), -EINVAL);
    assert_int_equal(decode_slowly("-1\r\n", &content), -EINVAL);
    assert_int_equal(decode_slowly("10000000000000001\r\n", &content), -EINVAL);
}

static void no_spelling_of_a_path_leaves_its_base(void **state)
{
    (void)state;
    static const char *const inside[] = { "/v1",         "/v1/",
                                          "/v1?a=../..", "/v1/a..b/c%2Fd",
                                          "/v1/...",     "/v1/%25%32%65/100%" };
    static const char *const outside[] = {
        "/",
        "/v10",
        "//v1",
        "/v1/..",
        "/v1/../a",
        "/v1/%2e%2E/a",
        "/v1/..%2fa",
        "/v1/..;/a",
        "/v1/a\\..\\..",
        "/v1/%252e./a",
        "/v1/..%00/a",
        "/v1/..?a",
        "/v1/%25%32%65%25%32%65/admin",
        "/v1/%%32e%2%65/a",
        "/v1/..%25%32%66a",
    };
    for (size_t i = 0; i < ASB_COUNT(inside); i++)
        assert_true(asb_url_path_is_within(asb_span_of(inside[i]), asb_span_of("/v1")));
    for (size_t i = 0; i < ASB_COUNT(outside); i++)
        if (asb_url_path_is_within(asb_span_of(outside[i]), asb_span_of("/v1")))
            fail_msg("%s passed", outside[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_is_what_follows_the_user_info),
        cmocka_unit_test(an_ambiguous_request_is_refused),
        cmocka_unit_test(a_head_is_bounded_in_bytes_and_fields),
        cmocka_unit_test(a_chunked_body_ends_where_it_says),
        cmocka_unit_test(no_spelling_of_a_path_leaves_its_base),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
