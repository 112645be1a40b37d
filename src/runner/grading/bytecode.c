/* The Python harnesses, compiled once for a runner. */
#include "runner/grading/bytecode.h"

#include <stdio.h>

#include "base/embed.h"
#include "base/text.h"
#include "runner/grading/grading.h"

static const char *const parts[ASB_HARNESS_COUNT][6] = {
    [ASB_HARNESS_TOGETHER] = { "common", "suite", "together" },
    [ASB_HARNESS_CALLER] = { "common", "plain", "suite", "expected", "caller" },
    [ASB_HARNESS_CALLEE] = { "common", "plain", "callee" },
};

void asb_bytecode_init(asb_bytecode *bytecode)
{
    *bytecode = (asb_bytecode){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void asb_bytecode_free(asb_bytecode *bytecode)
{
    for (size_t role = 0; role < ASB_HARNESS_COUNT; role++)
        asb_buf_free(&bytecode->loaders[role]);
}

void asb_add_python_bytes(asb_buf *script, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    char *start = asb_buf_reserve(script, 4 * size + 4), *at = start;
    if (!start)
        return;
    at = stpcpy(at, "b'");
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] >= ' ' && bytes[i] <= '~' && bytes[i] != '\\' && bytes[i] != '\'')
            *at++ = (char)bytes[i];
        else
            at = asb_hex(stpcpy(at, "\\x"), &bytes[i], 1) + 2;
    }
    *at++ = '\'';
    asb_buf_commit(script, (size_t)(at - start));
}

static void add_compiling(asb_buf *script, asb_harness_role role)
{
    asb_buf_add_str(script, "compile(");
    for (const char *const *part = parts[role]; *part; part++) {
        char path[64];
        snprintf(path, sizeof path, "src/runner/grading/harness/%s.py", *part);
        const asb_embedded *source = asb_embedded_find(path);
        asb_add_python_bytes(script, source->data, source->size);
    }
    asb_buf_add_str(script, ", '<harness>', 'exec', "
                            "__import__('__future__').annotations.compiler_flag, optimize=2)");
}

/*
 * In a sandbox that holds nothing of any job's, so what it prints can be trusted. It is not
 * cancelled with a job, since others may be waiting for it.
 */
static void compile_one(const asb_grader *grader, asb_harness_role role, asb_buf *ret)
{
    asb_job job = ASB_JOB_EMPTY;
    job.language = "python";
    asb_buf_add_str(&job.code, "import marshal\nprint(ascii(marshal.dumps(");
    add_compiling(&job.code, role);
    asb_buf_add_str(&job.code, ").decode('latin-1')), end='')");

    ASB_AUTO_RESULT asb_result *result = NULL;
    asb_error ignored;
    if (!job.code.failed)
        grader->run(grader->userdata, grader->policy, &job, &result, &ignored);
    asb_buf_free(&job.code);
    if (!result || result->status != ASB_STATUS_OK || result->output_truncated ||
        result->out.size == 0 || !strchr("'\"", result->out.data[0]))
        return;
    asb_buf_printf(ret, "__import__('marshal').loads(b%s)", result->out.data);
}

void asb_add_harness_code(asb_buf *script, const asb_grader *grader, asb_harness_role role,
                          bool portable)
{
    asb_bytecode *bytecode = grader->bytecode;
    if (portable || !bytecode) {
        add_compiling(script, role);
        return;
    }
    asb_buf *loader = &bytecode->loaders[role];
    pthread_mutex_lock(&bytecode->lock);
    if (!ASB_TAKE(bytecode->tried[role], true))
        compile_one(grader, role, loader);
    pthread_mutex_unlock(&bytecode->lock);
    if (loader->size > 0 && !loader->failed)
        asb_buf_add(script, loader->data, loader->size);
    else
        add_compiling(script, role);
}
