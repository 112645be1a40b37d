/* The Python harnesses, compiled once for a runner. */
#include "runner/grading/bytecode.h"

#include <stdio.h>

#include "base/embed.h"
#include "base/text.h"
#include "runner/grading/grading.h"

enum {
    TOGETHER = 1 << ASB_HARNESS_TOGETHER,
    CALLER = 1 << ASB_HARNESS_CALLER,
    CALLEE = 1 << ASB_HARNESS_CALLEE
};

static const struct {
    const char *name;
    unsigned roles;
    bool on_demand; /* the harness loads it if it needs it */
} parts[ASB_HARNESS_PARTS] = {
    { "common", TOGETHER | CALLER | CALLEE },
    { "plain", CALLER | CALLEE },
    { "together", TOGETHER },
    { "caller", CALLER },
    { "callee", CALLEE },
    { "suite", TOGETHER | CALLER, true },
    { "frameworks", TOGETHER | CALLER, true },
    { "expected", CALLER, true },
};

static const char from_source[] =
    "flags = 0x1000000  # CO_FUTURE_ANNOTATIONS\n"
    "decode = lambda part: compile(part, '<harness>', 'exec', flags, optimize=2)\n";

void asb_bytecode_init(asb_bytecode *bytecode)
{
    *bytecode = (asb_bytecode){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void asb_bytecode_free(asb_bytecode *bytecode)
{
    for (size_t i = 0; i < ASB_HARNESS_PARTS; i++)
        asb_buf_free(&bytecode->parts[i]);
    asb_buf_free(&bytecode->prelude);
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

static void add_source(asb_buf *script, size_t index)
{
    char path[64];
    snprintf(path, sizeof path, "src/runner/grading/harness/%s.py", parts[index].name);
    const asb_embedded *source = asb_embedded_find(path);
    asb_add_python_bytes(script, source->data, source->size);
}

const char *asb_bytecode_prelude(asb_bytecode *bytecode)
{
    asb_buf *prelude = &bytecode->prelude;
    asb_buf_printf(prelude, "\n%s", from_source);
    for (unsigned role = ASB_HARNESS_TOGETHER; role <= ASB_HARNESS_CALLEE; role++)
        asb_buf_printf(prelude, "harnesses[%u] = {'__name__': 'harness', 'load': id}\n", role);
    for (size_t i = 0; i < ASB_HARNESS_PARTS; i++) {
        asb_buf_add_str(prelude, "part = decode(");
        add_source(prelude, i);
        asb_buf_add_str(prelude, ")\n");
        for (unsigned role = ASB_HARNESS_TOGETHER; role <= ASB_HARNESS_CALLEE; role++)
            if (parts[i].roles & 1U << role)
                asb_buf_printf(prelude, "exec(part, harnesses[%u])\n", role);
    }
    return prelude->failed ? NULL : prelude->data;
}

/* One line of base64 for each part. */
static bool take_parts(asb_bytecode *bytecode, const char *lines)
{
    for (size_t i = 0; i < ASB_HARNESS_PARTS; i++) {
        size_t length = strcspn(lines, "\n");
        if (length == 0 || !lines[length] ||
            asb_buf_decode_base64(&bytecode->parts[i], lines, length) < 0 ||
            bytecode->parts[i].failed)
            return false;
        lines += length + 1;
    }
    return *lines == '\0';
}

/*
 * In a sandbox that holds nothing of any job's, so what it prints can be trusted. It is not
 * cancelled with a job, since others may be waiting for it.
 */
static bool compile_parts(const asb_grader *grader)
{
    asb_job job = ASB_JOB_EMPTY;
    job.language = "python";
    asb_buf_printf(&job.code, "import binascii, marshal, sys\n%s", from_source);
    for (size_t i = 0; i < ASB_HARNESS_PARTS; i++) {
        asb_buf_add_str(&job.code,
                        "sys.stdout.buffer.write(binascii.b2a_base64(marshal.dumps(decode(");
        add_source(&job.code, i);
        asb_buf_add_str(&job.code, "))))\n");
    }
    ASB_AUTO_RESULT asb_result *result = NULL;
    asb_error ignored;
    if (!job.code.failed)
        grader->run(grader->userdata, grader->policy, &job, &result, &ignored);
    asb_buf_free(&job.code);
    return result && result->status == ASB_STATUS_OK && !result->output_truncated &&
           take_parts(grader->bytecode, asb_buf_str(&result->out));
}

const asb_bytecode *asb_bytecode_of(const asb_grader *grader)
{
    asb_bytecode *bytecode = grader->bytecode;
    if (!bytecode)
        return NULL;
    pthread_mutex_lock(&bytecode->lock);
    if (!ASB_TAKE(bytecode->tried, true))
        bytecode->usable = compile_parts(grader);
    pthread_mutex_unlock(&bytecode->lock);
    return bytecode->usable ? bytecode : NULL;
}

static void add_bytecode(asb_buf *script, asb_buf *input, const asb_buf *part)
{
    if (input) {
        asb_buf_printf(script, "slice(%zu, %zu)", input->size, input->size + part->size);
        asb_buf_add(input, part->data, part->size);
        return;
    }
    asb_buf_add_str(script, "'");
    char *digits = asb_buf_reserve(script, 2 * part->size + 1);
    if (digits)
        asb_buf_commit(script, strlen(asb_hex(digits, part->data, part->size)));
    asb_buf_add_str(script, "'");
}

void asb_add_harness_loader(asb_buf *script, asb_buf *input, const asb_bytecode *bytecode,
                            asb_harness_role role)
{
    asb_buf_add_str(script, "import marshal, os\nparts = {");
    for (size_t i = 0; i < ASB_HARNESS_PARTS; i++) {
        if (!(parts[i].roles & 1U << role))
            continue;
        asb_buf_printf(script, "'%s': ", parts[i].name);
        if (bytecode)
            add_bytecode(script, input, &bytecode->parts[i]);
        else
            add_source(script, i);
        asb_buf_add_str(script, ", ");
    }
    asb_buf_add_str(script, "}\n");

    if (!bytecode)
        asb_buf_add_str(script, from_source);
    else if (!input)
        asb_buf_add_str(script, "decode = lambda part: marshal.loads(bytes.fromhex(part))\n");
    else /* The first call follows the bytecode, so no read may go past it. */
        asb_buf_printf(script,
                       "data = b''\n"
                       "while len(data) < %zu: data += os.read(0, %zu - len(data)) or os._exit(1)\n"
                       "decode = lambda part: marshal.loads(data[part])\n",
                       input->size, input->size);

    asb_buf_add_str(script, "load = lambda name: exec(decode(parts[name]), harness)\n"
                            "harness = {'__name__': 'harness', 'load': load}\n");
    for (size_t i = 0; i < ASB_HARNESS_PARTS; i++)
        if (parts[i].roles & 1U << role && !parts[i].on_demand)
            asb_buf_printf(script, "load('%s')\n", parts[i].name);
}

void asb_add_harness_finder(asb_buf *script, asb_harness_role role)
{
    asb_buf_printf(script, "harness = __loader__.harnesses[%u]\n", role);
}
