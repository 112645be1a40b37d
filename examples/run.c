/*
 * Runs a line of Python in a hardened sandbox, with a file going in and one coming out.
 *
 *     cc run.c -o run $(pkg-config --cflags --libs agent-sandbox)
 */
#include <agent_sandbox.h>
#include <stdio.h>
#include <string.h>

static int describe_job(asb_job *job, asb_error *err)
{
    const char *code = "total = sum(map(int, open('numbers.txt')))\n"
                       "open('total.txt', 'w').write(str(total))\n"
                       "print('added them up')\n";
    const char *numbers = "20\n22\n";

    int r = asb_job_set_code(job, "python", code, strlen(code), err);
    if (r == 0)
        r = asb_job_add_file(job, "numbers.txt", numbers, strlen(numbers), 0644, err);
    if (r == 0)
        r = asb_job_add_file_out(job, "total.txt", err);
    return r;
}

static void print_result(const asb_result *result)
{
    printf("%s: %s", asb_status_name(asb_result_status(result)),
           asb_result_output(result, ASB_STDOUT, NULL));

    const char *name;
    const void *data;
    size_t size;
    for (size_t i = 0; asb_result_file(result, i, &name, &data, &size); i++)
        printf("%s: %.*s\n", name, (int)size, (const char *)data);
}

int main(void)
{
    asb_policy *policy = NULL;
    asb_job *job = NULL;
    asb_result *result = NULL;
    asb_error err;

    int r = asb_policy_new("hardened", &policy, &err);
    if (r == 0)
        r = asb_policy_set(policy, "memory", "64m", &err);
    if (r == 0)
        r = asb_job_new(&job, &err);
    if (r == 0)
        r = describe_job(job, &err);
    if (r == 0)
        r = asb_run(policy, job, &result, &err);

    if (r == 0)
        print_result(result);
    else
        fprintf(stderr, "%s\n%s\n", err.message, err.hint);

    asb_result_free(result);
    asb_job_free(job);
    asb_policy_free(policy);
    return r < 0;
}
