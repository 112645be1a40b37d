/* Linked in so that what a program printed before it was killed is not lost in a buffer. */
#include <stdio.h>

__attribute__((constructor)) static void buffer_by_line(void)
{
    setvbuf(stdout, 0, _IOLBF, BUFSIZ);
}
