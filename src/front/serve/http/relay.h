/* Passes one request on to a server that is not trusted, and streams its answer back. */
#pragma once

#include "front/serve/http/request.h"

/* Takes `fd`, a connection to that server. It is shown `host`, and never the header `withheld`. */
void asb_reply_relayed(asb_request *request, int fd, const char *host, const char *withheld);
