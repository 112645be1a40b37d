/*
 * What a client may ask of a named sandbox's holder. A connection carries one request and its
 * answer, each a 32-bit size and that many bytes, in the fields of core/wire/frame.h:
 *
 *     request   release, holder's id or "", verb, text, number
 *     answer    errno, kind, message, hint, then what the verb gives
 */
#pragma once

#include "core/wire/frame.h"
#include "sandbox/named/place.h"

/* The first two keep their numbers, so that one release can list and close another's sandboxes. */
typedef enum {
    ASB_ASK_SUMMARY,  /* gives a JSON object, for `box list` */
    ASB_ASK_CLOSE,    /* the connection then stays open until the holder has gone */
    ASB_ASK_ATTACH,   /* gives a description; the connection then carries the guest's frames */
    ASB_ASK_LIFETIME, /* number: milliseconds from now */
    ASB_ASK_NETWORK,  /* gives the hits and hints for what the proxy has refused */
    ASB_ASK_SNAPSHOT, /* text: its name; number: flags */
    ASB_ASK_CHANGES,  /* gives changes */
    ASB_ASK_DIFF,     /* text: a mount or ""; gives the patch */
    ASB_ASK_APPLY,    /* number: flags; gives changes */
} asb_verb;

typedef struct {
    uint32_t verb;
    const char *text; /* may be NULL */
    uint64_t number;
} asb_request;

/* The id keeps a client from reaching a later sandbox of the same name. "" takes any. */
typedef struct asb_holder {
    char name[ASB_BOX_NAME_MAX + 2];
    char id[17];
} asb_holder;

/* A name that is too long stays too long, and is refused when it is used. */
asb_holder asb_holder_named(const char *name);

/* Adds what the verb gives to `answer`, which may be NULL. */
int asb_holder_ask(const asb_holder *holder, const asb_request *request, asb_buf *answer,
                   asb_error *err);

/* The same, but it returns the connection. */
int asb_holder_call(const asb_holder *holder, const asb_request *request, asb_buf *answer,
                    asb_error *err);

/* Has the holder close its sandbox, and waits until nothing is left. */
int asb_holder_close(const asb_holder *holder, asb_error *err);

static inline asb_reader asb_answer_reader(const asb_buf *answer)
{
    return (asb_reader){ (const uint8_t *)asb_buf_str(answer), answer->size, answer->failed };
}

/* For the holder with this id. `ret` points into `storage`. */
int asb_request_receive(int fd, const char *id, asb_buf *storage, asb_request *ret, asb_error *err);

/* `failure` is NULL for success. */
int asb_request_answer(int fd, const asb_error *failure, const asb_buf *answer);
