/* The version that the build was given. */
#include "agent_sandbox.h"

const char *asb_version(void)
{
    return ASB_VERSION;
}
