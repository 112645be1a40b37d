/* What each MCP tool does. See tools.h. */
#include "front/mcp/tools.h"

#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/cells/shell_request.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

#define READ_MAX (16 * ASB_MIB)
enum { SECTIONS_MAX = 4 * ASB_MCP_SECTION_MAX, ENTRIES_MAX = 500 };

static const char *text_of(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static size_t size_of(const json_t *object, const char *name)
{
    return json_string_length(json_object_get(object, name));
}

static void add_member(asb_mcp_reply *reply, const char *label, const json_t *object,
                       const char *name)
{
    asb_mcp_add_section(reply, label, text_of(object, name), size_of(object, name));
}

static int new_job(const asb_mcp_session *session, const json_t *arguments, asb_job **ret,
                   asb_error *err)
{
    int r = asb_job_new(ret, err);
    if (r < 0)
        return r;
    asb_job_set_cancel_fd(*ret, session->cancel_fd);
    double seconds = json_number_value(json_object_get(arguments, "timeout"));
    return seconds > 0 ? asb_job_set_timeout(*ret, seconds, err) : 0;
}

static void word_outputs(const json_t *outputs, asb_mcp_reply *reply)
{
    size_t i;
    json_t *output;
    json_array_foreach(outputs, i, output) {
        bool main = json_is_true(json_object_get(output, "main"));
        if (reply->text.size < SECTIONS_MAX || (main && i + 1 == json_array_size(outputs)))
            add_member(reply, main ? "value" : "displayed", output, "text");
        else
            reply->text_cut = true;
        if (text_of(output, "png"))
            asb_mcp_add_image(reply, "image/png", text_of(output, "png"));
        else if (text_of(output, "jpeg"))
            asb_mcp_add_image(reply, "image/jpeg", text_of(output, "jpeg"));
    }
}

static void word_cell(const json_t *cell, asb_mcp_reply *reply)
{
    add_member(reply, "stdout", cell, "stdout");
    add_member(reply, "stderr", cell, "stderr");
    word_outputs(json_object_get(cell, "outputs"), reply);

    const json_t *error = json_object_get(cell, "error");
    reply->is_error = json_is_object(error);
    add_member(reply, "error", error, "traceback");
    if (reply->is_error && !asb_streq(text_of(cell, "status"), "exception"))
        asb_mcp_say(reply, "%s: %s", text_of(error, "name"), text_of(error, "message"));

    size_t i;
    json_t *hint;
    json_array_foreach(json_object_get(cell, "hints"), i, hint)
        asb_mcp_say(reply, "Hint: %s", json_string_value(hint));
}

static void word_result(const asb_result *result, asb_mcp_reply *reply)
{
    asb_mcp_add_section(reply, "stdout", result->out.data, result->out.size);
    asb_mcp_add_section(reply, "stderr", result->errors.data, result->errors.size);
    asb_mcp_say(reply, "[%s, exit code %d]", asb_status_name(result->status), result->exit_code);
    if (result->error)
        asb_mcp_say(reply, "Error: %s", result->error);
    for (size_t i = 0; i < result->hints.count; i++)
        asb_mcp_say(reply, "Hint: %s", result->hints.items[i]);
    reply->is_error = result->status != ASB_STATUS_OK;
}

/* Only Python has cells. Code in any other language is a whole program. */
static int run_program(asb_mcp_session *session, const asb_job *job, asb_mcp_reply *reply,
                       asb_error *err)
{
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = asb_sandbox_exec(session->sandbox, job, &result, err);
    if (r == 0)
        word_result(result, reply);
    return r;
}

static int run_code(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                    asb_error *err)
{
    ASB_AUTO_JOB asb_job *job = NULL;
    ASB_AUTO_FREE char *outcome = NULL;
    int r = new_job(session, arguments, &job, err);
    if (r == 0)
        r = asb_job_set_code(job, text_of(arguments, "language"), text_of(arguments, "code"),
                             size_of(arguments, "code"), err);
    if (r == 0 && !asb_streq(job->language, "python"))
        return run_program(session, job, reply, err);
    if (r == 0)
        r = asb_interpreter_run(session->interpreter, job, &outcome, err);
    if (r < 0)
        return r;
    json_auto_t *cell = json_loads(outcome, JSON_ALLOW_NUL, NULL);
    if (!cell)
        return asb_no_memory(err);
    word_cell(cell, reply);
    return 0;
}

/* execve() takes at most 128 KiB in one argument, so a long command goes in parts. */
static void word_shell_argv(const char *command, size_t size, asb_strv *argv)
{
    const size_t part_size = 64 * ASB_KIB;
    /* Models write bash, and a small image may have only sh. */
    asb_strv_add_all(argv, "sh", "-c",
                     "command -v bash >/dev/null && exec bash -c \"$@\"; exec sh -c \"$@\"", "sh");
    if (size <= part_size) {
        asb_strv_add(argv, command);
        return;
    }
    asb_strv_add_all(argv, "IFS=; eval \"unset IFS; set --; $*\"", "sh");
    for (size_t at = 0; at < size; at += part_size)
        asb_strv_take(argv, strndup(command + at, part_size));
}

bool asb_mcp_has_lasting_shell(const asb_policy *policy)
{
    return policy->home != NULL;
}

/* For a shell of its own, which starts with the lasting one's folder and variables. */
static int set_own_shell(const asb_mcp_session *session, asb_job *job, const char *command,
                         asb_error *err)
{
    ASB_AUTO_BUF asb_buf code = { 0 };
    ASB_AUTO_STRV asb_strv argv = { 0 };
    if (session->shell) {
        asb_buf_add_str(&code, "__asb_cwd=$PWD; ");
        asb_shell_word_inheritance(session->shell, &code);
        if (job->cwd)
            asb_buf_add_str(&code, "cd -- \"$__asb_cwd\"; ");
    }
    asb_buf_add_str(&code, command);
    word_shell_argv(asb_buf_str(&code), code.size, &argv);
    if (code.failed || argv.failed)
        return asb_no_memory(err);
    return asb_job_set_argv(job, asb_strv_items(&argv), err);
}

static int start_background(asb_mcp_session *session, asb_job *job, asb_mcp_reply *reply,
                            asb_error *err)
{
    size_t at = 0;
    while (at < ASB_MCP_BACKGROUND_MAX && session->background[at].command)
        at++;
    if (at == ASB_MCP_BACKGROUND_MAX)
        return asb_usage(err, "Call stop_command on one that is done.",
                         "there are %d background commands already", ASB_MCP_BACKGROUND_MAX);
    job->cancel_fd = -1; /* a later call's cancellation is not this command's */
    if (job->timeout_ms == 0)
        job->timeout_ms = -1;
    const int r =
        asb_mcp_background_start(session->sandbox, job, &session->background[at].command, err);
    if (r < 0)
        return r;
    session->background[at].id = ++session->last_id;
    asb_mcp_say(reply, "Started with id %lld, for read_output and stop_command.",
                (long long)session->last_id);
    return 0;
}

static int run_command(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                       asb_error *err)
{
    const char *command = text_of(arguments, "command");
    const bool background = json_is_true(json_object_get(arguments, "background"));
    ASB_AUTO_JOB asb_job *job = NULL;
    int r = new_job(session, arguments, &job, err);
    if (r == 0 && size_of(arguments, "cwd"))
        r = asb_job_set_cwd(job, text_of(arguments, "cwd"), err);
    if (r == 0 && size_of(arguments, "stdin"))
        r = asb_job_set_stdin(job, text_of(arguments, "stdin"), size_of(arguments, "stdin"), err);
    if (r < 0)
        return r;
    if (background || !session->shell) {
        r = set_own_shell(session, job, command, err);
        if (r < 0)
            return r;
        if (background)
            return start_background(session, job, reply, err);
        return run_program(session, job, reply, err);
    }
    ASB_AUTO_RESULT asb_result *result = NULL;
    r = asb_job_set_code(job, "bash", command, strlen(command), err);
    if (r == 0)
        r = asb_shell_run(session->shell, job, &result, err);
    if (r == 0)
        word_result(result, reply);
    return r;
}

static int find_background(asb_mcp_session *session, const json_t *arguments,
                           asb_mcp_background ***ret, asb_error *err)
{
    const json_int_t id = json_integer_value(json_object_get(arguments, "id"));
    for (size_t i = 0; i < ASB_MCP_BACKGROUND_MAX; i++) {
        if (session->background[i].command && session->background[i].id == id) {
            *ret = &session->background[i].command;
            return 0;
        }
    }
    return asb_usage(err, "One that was stopped, or lost in a reset, is forgotten.",
                     "there is no background command %lld", (long long)id);
}

static int read_output(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                       asb_error *err)
{
    asb_mcp_background **command;
    const int r = find_background(session, arguments, &command, err);
    if (r < 0)
        return r;
    const double seconds = json_number_value(json_object_get(arguments, "timeout"));
    asb_mcp_background_wait(*command, true, seconds > 0 ? seconds : 1, session->cancel_fd);
    asb_mcp_background_report(*command, reply);
    return 0;
}

static int stop_command(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                        asb_error *err)
{
    asb_mcp_background **command;
    const int r = find_background(session, arguments, &command, err);
    if (r < 0)
        return r;
    asb_mcp_background_stop(*command);
    asb_mcp_background_report(*command, reply);
    asb_mcp_background_free(ASB_TAKE(*command, NULL));
    return 0;
}

static const char *image_type(const char *data)
{
    if (asb_skip_prefix(data, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    return asb_skip_prefix(data, "\xff\xd8\xff") ? "image/jpeg" : NULL;
}

/* Adds the page that starts at `offset`. Text is cut between characters. */
static int add_page(const char *data, size_t size, size_t offset, bool base64, asb_mcp_reply *reply,
                    asb_error *err)
{
    if (offset > size)
        return asb_usage(err, NULL, "the offset is past the end of the file's %zu bytes", size);
    size_t end =
        ASB_MIN(size, offset + (base64 ? ASB_MCP_SECTION_MAX / 4 * 3 : ASB_MCP_SECTION_MAX));
    for (int i = 0; i < 3 && !base64 && end < size && (data[end] & 0xc0) == 0x80; i++)
        end--;
    if (base64)
        asb_buf_add_base64(&reply->text, data + offset, end - offset);
    else if (memchr(data + offset, '\0', end - offset))
        return asb_usage(err, "Pass base64: true, or look at it with run_code.",
                         "the file is not text");
    else
        asb_buf_add(&reply->text, data + offset, end - offset);
    if (end < size)
        asb_mcp_say(reply, "\n[The file has %zu bytes. Pass offset: %zu to read on.]", size, end);
    return 0;
}

static int read_file(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                     asb_error *err)
{
    const char *path = text_of(arguments, "path");
    asb_entry entry;
    int r = asb_sandbox_stat(session->sandbox, path, &entry, err);
    if (r < 0)
        return r;
    if (entry.size > READ_MAX)
        return asb_usage(err, "Look at a part of it with run_command or run_code.",
                         "'%s' has %s, and read_file takes up to 16 MiB", path,
                         asb_format_size(entry.size).text);
    ASB_AUTO_FREE void *data = NULL;
    size_t size;
    r = asb_sandbox_get(session->sandbox, path, &data, &size, err);
    if (r < 0)
        return r;

    bool base64 = json_is_true(json_object_get(arguments, "base64"));
    if (base64 || !image_type(data))
        return add_page(data, size, json_integer_value(json_object_get(arguments, "offset")),
                        base64, reply, err);
    ASB_AUTO_BUF asb_buf encoded = { 0 };
    asb_buf_add_base64(&encoded, data, size);
    asb_mcp_say(reply, "An image of %zu bytes.", size);
    asb_mcp_add_image(reply, image_type(data), asb_buf_str(&encoded));
    return 0;
}

static int write_file(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                      asb_error *err)
{
    const char *path = text_of(arguments, "path"), *data = text_of(arguments, "content");
    size_t size = size_of(arguments, "content");
    ASB_AUTO_BUF asb_buf decoded = { 0 };
    if (json_is_true(json_object_get(arguments, "base64"))) {
        if (asb_buf_decode_base64(&decoded, data, size) < 0)
            return asb_usage(err, NULL, "the content is not base64");
        data = asb_buf_str(&decoded);
        size = decoded.size;
    }
    int r = asb_sandbox_put(session->sandbox, path, data, size, 0, err);
    if (r == 0)
        asb_mcp_say(reply, "Wrote %zu bytes to %s.", size, path);
    return r;
}

static int edit_file(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                     asb_error *err)
{
    const char *path = text_of(arguments, "path"), *old = text_of(arguments, "old");
    const size_t old_size = size_of(arguments, "old");
    if (old_size == 0)
        return asb_usage(err, "Use write_file for a whole file.", "'old' is empty");
    asb_entry entry;
    int r = asb_sandbox_stat(session->sandbox, path, &entry, err);
    if (r < 0)
        return r;
    if (entry.size > READ_MAX)
        return asb_usage(err, "Change it with run_command.", "edit_file takes up to 16 MiB");
    ASB_AUTO_FREE void *data = NULL;
    size_t size;
    r = asb_sandbox_get(session->sandbox, path, &data, &size, err);
    if (r < 0)
        return r;

    const char *text = data, *end = text + size;
    const char *found = memmem(text, size, old, old_size);
    if (!found)
        return asb_usage(err,
                         memmem(text, size, "\r\n", 2)
                             ? "Copy the text exactly. This file's lines end in \\r\\n."
                             : "Read the file, and copy the text exactly, with its indentation.",
                         "'old' is not in '%s'", path);
    if (memmem(found + 1, (size_t)(end - found - 1), old, old_size))
        return asb_usage(err, "Include more of the lines around it.",
                         "'old' is in '%s' more than once", path);
    ASB_AUTO_BUF asb_buf edited = { 0 };
    asb_buf_add(&edited, text, (size_t)(found - text));
    asb_buf_add(&edited, text_of(arguments, "new"), size_of(arguments, "new"));
    asb_buf_add(&edited, found + old_size, (size_t)(end - found) - old_size);
    if (edited.failed)
        return asb_no_memory(err);
    r = asb_sandbox_put(session->sandbox, path, asb_buf_str(&edited), edited.size, 0, err);
    if (r == 0)
        asb_mcp_say(reply, "Edited %s.", path);
    return r;
}

static int list_files(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                      asb_error *err)
{
    const char *path = size_of(arguments, "path") ? text_of(arguments, "path") : ".";
    ASB_AUTO_FREE asb_entry *entries = NULL;
    size_t count;
    int r = asb_sandbox_list(session->sandbox, path, &entries, &count, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < ASB_MIN(count, (size_t)ENTRIES_MAX); i++) {
        char name[4 * sizeof entries->name];
        asb_escape(name, sizeof name, entries[i].name, strlen(entries[i].name));
        if (S_ISDIR(entries[i].mode))
            asb_mcp_say(reply, "%s/", name);
        else if (S_ISREG(entries[i].mode))
            asb_mcp_say(reply, "%s\t%llu bytes", name, (unsigned long long)entries[i].size);
        else
            asb_mcp_say(reply, "%s\t%s", name, S_ISLNK(entries[i].mode) ? "link" : "special file");
    }
    if (count > ENTRIES_MAX)
        asb_mcp_say(reply, "[%zu more; search with run_command]", count - ENTRIES_MAX);
    if (count == 0)
        asb_mcp_say(reply, "(empty)");
    return 0;
}

static int reset(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                 asb_error *err)
{
    (void)arguments, (void)err;
    asb_mcp_session_close(session);
    asb_mcp_say(reply, "The sandbox is reset: its files, processes and variables are gone.");
    return 0;
}

#define TIMEOUT                                                                                    \
    {                                                                                              \
        "timeout", ASB_MCP_SECONDS, false, "Seconds to allow, if fewer than the limit."            \
    }
#define FILE_PATH                                                                                  \
    {                                                                                              \
        "path", ASB_MCP_PATH, true, "Relative to the working directory, or absolute."              \
    }

/* clang-format off */
const asb_mcp_tool asb_mcp_tools[] = {
    { "run_code", "Run Python",
      "Run Python in the sandbox, as a notebook cell. Variables and imports last from call to "
      "call. Returns what it prints, the value of its last expression, and each matplotlib figure "
      "as an image. A timeout interrupts it and keeps the variables where it can. Code in "
      "another language runs as a whole program, if its toolchain is installed.",
      run_code, .runs_programs = true,
      .parameters = {
          { "code", ASB_MCP_TEXT, true, "The source." },
          { "language", ASB_MCP_LANGUAGE, false, "The default is python." },
          TIMEOUT } },
    { "run_command", "Run a command",
      "Run a shell command in the sandbox and return its output and exit code. Each call is a new "
      "shell in the working directory. Files last, and so does what you start with & (send its "
      "output to a file).",
      run_command, .runs_programs = true,
      .lasting_description =
      "Run a command in the sandbox's shell and return its output and exit code. The shell lasts: "
      "cd, export, functions and source hold from call to call, even after a timeout. Start a "
      "server or a long job with background: true.",
      .parameters = {
          { "command", ASB_MCP_PATH, true, "A command line for bash." },
          { "cwd", ASB_MCP_PATH, false, "The folder to start in, relative to the working directory." },
          { "stdin", ASB_MCP_TEXT, false, "Its standard input. The default is empty." },
          { "background", ASB_MCP_SWITCH, false, "Return an id at once, and leave it running with no time limit." },
          TIMEOUT } },
    { "read_file", "Read a file",
      "Read a file of up to 16 MiB from the sandbox, 20000 bytes at a time. A PNG or JPEG file is "
      "returned as an image.",
      read_file, .read_only = true,
      .parameters = {
          FILE_PATH,
          { "offset", ASB_MCP_COUNT, false, "The byte to start at." },
          { "base64", ASB_MCP_SWITCH, false, "Return the bytes as base64." } } },
    { "write_file", "Write a file",
      "Create or replace a file in the sandbox, and the folders above it.",
      write_file,
      .parameters = {
          FILE_PATH,
          { "content", ASB_MCP_TEXT, true, "The whole file." },
          { "base64", ASB_MCP_SWITCH, false, "The content is base64, for a binary file." } } },
    { "list_files", "List files",
      "List one folder of the sandbox, with each file's size.",
      list_files, .read_only = true,
      .parameters = { { "path", ASB_MCP_PATH, false, "The default is the working directory." } } },
    { "reset", "Reset the sandbox",
      "Discard every file, process and variable, and start again in a fresh sandbox with the same "
      "limits.",
      reset, .resets = true },
    { "edit_file", "Edit a file",
      "Replace one piece of text in a file. It must occur there exactly once.",
      edit_file,
      .parameters = {
          FILE_PATH,
          { "old", ASB_MCP_TEXT, true, "The text to replace, exactly as in the file." },
          { "new", ASB_MCP_TEXT, true, "What takes its place." } } },
    { "read_output", "Read a background command's output",
      "Return what a background command has written since the last read, and whether it still runs.",
      read_output, .read_only = true,
      .parameters = {
          { "id", ASB_MCP_COUNT, true, "From run_command." },
          { "timeout", ASB_MCP_SECONDS, false, "Seconds to wait for output or its end. The default is 1." } } },
    { "stop_command", "Stop a background command",
      "Kill a background command with all that it started, and return its unread output.",
      stop_command,
      .parameters = { { "id", ASB_MCP_COUNT, true, "From run_command." } } },
    { 0 },
};
/* clang-format on */

const asb_mcp_tool *asb_mcp_find_tool(const char *name)
{
    for (const asb_mcp_tool *tool = asb_mcp_tools; name && tool->name; tool++)
        if (asb_streq(tool->name, name))
            return tool;
    return NULL;
}

void asb_mcp_session_close(asb_mcp_session *session)
{
    for (size_t i = 0; i < ASB_MCP_BACKGROUND_MAX; i++)
        asb_mcp_background_free(ASB_TAKE(session->background[i].command, NULL));
    asb_shell_free(ASB_TAKE(session->shell, NULL));
    asb_interpreter_free(ASB_TAKE(session->interpreter, NULL));
    asb_sandbox_close(ASB_TAKE(session->sandbox, NULL));
}

static int ensure_open(asb_mcp_session *session, asb_mcp_reply *reply, asb_error *err)
{
    if (session->sandbox && !asb_sandbox_alive(session->sandbox)) {
        asb_mcp_session_close(session);
        asb_mcp_say(reply, "Note: The sandbox had ended, so this call runs in a new one. Earlier "
                           "files, processes and variables are gone.");
    }
    int r = 0;
    if (!session->sandbox)
        r = asb_sandbox_open_cancellable(session->policy, session->cancel_fd, &session->sandbox,
                                         err);
    if (r == 0 && !session->interpreter)
        r = asb_interpreter_new(session->sandbox, NULL, &session->interpreter, err);
    if (r == 0 && !session->shell && asb_mcp_has_lasting_shell(session->policy))
        r = asb_shell_new(session->sandbox, NULL, &session->shell, err);
    return r;
}

json_t *asb_mcp_call_tool(asb_mcp_session *session, const asb_mcp_tool *tool,
                          const json_t *arguments)
{
    asb_mcp_reply reply = { 0 };
    asb_error error;
    int r = asb_mcp_check_arguments(tool, session->policy, arguments, &error);
    if (r == 0 && !tool->resets)
        r = ensure_open(session, &reply, &error);
    if (r == 0)
        r = tool->call(session, arguments, &reply, &error);
    if (r < 0)
        asb_mcp_add_error(&reply, &error);
    return asb_mcp_finish_reply(&reply);
}
