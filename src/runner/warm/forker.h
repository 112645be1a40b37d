/* The template's working life: one fork for each request, each confined in its own sandbox. */
#pragma once

/* Serves requests until the socket closes. It never comes back: a fork goes on to run its job. */
_Noreturn void warm_serve(void);
