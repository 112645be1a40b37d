/*
 * A place for a job's code when the working directory is the user's own folder, which may be
 * read-only and must get nothing of ours. Programs look for their neighbours beside their own file,
 * so Python is told that it is in the working directory, and any other script is surrounded by
 * links to what is there.
 */
#include <stdio.h>

#include "base/path.h"
#include "sandbox/handle.h"

/*
 * Tracebacks name the real file, and have no frame of this. `multiprocessing` starts a child by
 * importing the module that __spec__ names, since there is nothing at __file__.
 */
static const char python_loader[] =
    "def start():\n"
    " import os, sys\n"
    " from _frozen_importlib import ModuleSpec\n"
    " from _frozen_importlib_external import SourceFileLoader as Loader\n"
    " del globals()['start']\n"
    " path, seen = sys.argv[1:3]\n"
    " sys.argv[:3] = [seen]\n"
    " if sys.path[0] == '': sys.path[0] = os.path.dirname(seen)\n"
    " top, *steps = path[:-3].rsplit('/', 2)\n"
    " sys.path.append(top)\n"
    " spec = ModuleSpec('.'.join(steps), Loader('.'.join(steps), path))\n"
    " globals().update(__file__=seen, __cached__=None, __spec__=spec,"
    " __loader__=Loader('__main__', path))\n"
    " with open(path, 'rb') as file: return file.read(), path, 'exec'\n"
    "try: exec(compile(*start()))\n"
    "except BaseException as error:\n"
    " error.__traceback__ = error.__traceback__.tb_next\n"
    " raise\n";

bool asb_code_needs_folder(const asb_sandbox *sandbox)
{
    return !sandbox->link.workdir && asb_mount_covers(sandbox->policy, sandbox->policy->workdir);
}

static bool is_python(const asb_program *program)
{
    return asb_streq(program->language.name, "python"); /* no language file can replace it */
}

/* Read-only, so that a file which a script makes beside itself is an error and not a silent loss.
 */
static int seal(asb_sandbox *sandbox, const char *folder, asb_error *err)
{
    const asb_file_request request = {
        .op = ASB_FILE_CLOSE_FOLDER, .mode = 0555, .path = folder, .flags = ASB_FILE_SET_MODE
    };
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    int r = asb_file_begin(sandbox, &request, &channel, err);
    if (r < 0)
        return r;
    return asb_file_finish(sandbox, channel, "write", folder, err);
}

/* The language's usual name, which some tools go by, unless it would hide a file of the user's. */
static const char *choose_name(asb_sandbox *sandbox, const asb_program *program, bool compiled)
{
    const char *usual = compiled ? "main" : program->language.source;
    asb_entry entry;
    if (compiled || is_python(program) || asb_sandbox_stat(sandbox, usual, &entry, NULL) < 0)
        return usual;
    return program->file;
}

int asb_code_folder_fill(asb_sandbox *sandbox, asb_program *program, const asb_buf *content,
                         bool compiled, char ret_path[PATH_MAX], asb_error *err)
{
    pthread_mutex_lock(&sandbox->lock);
    const unsigned number = ++sandbox->jobs_started;
    pthread_mutex_unlock(&sandbox->lock);
    char folder[64];
    snprintf(folder, sizeof folder, ASB_CODE_FOLDER "/_job%u", number);
    asb_path_format(ret_path, "%s/%s", folder, choose_name(sandbox, program, compiled));
    free(ASB_TAKE(program->file, strdup(folder)));
    if (!program->file)
        return asb_no_memory(err);

    if (!compiled && !is_python(program)) {
        int r = asb_sandbox_mirror(sandbox, asb_sandbox_workdir(sandbox), folder, err);
        if (r < 0)
            return r;
    }
    /* After the links, so that none can take the code's place. */
    int r = asb_sandbox_put_program(sandbox, ret_path, content, compiled ? 0755 : 0644, err);
    if (r < 0)
        return r;
    return seal(sandbox, folder, err);
}

void asb_code_folder_disguise(asb_program *program, const char *path, const char *seen_path)
{
    if (!is_python(program))
        return;
    asb_strv argv = { 0 };
    asb_strv_add_all(&argv, program->argv.items[0], "-c", python_loader, path, seen_path);
    asb_strv_free(&program->argv);
    program->argv = argv;
}
