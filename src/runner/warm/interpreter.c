/*
 * Driving CPython from inside its own process: start it once, then run one script in each fork.
 *
 * The script is run from C, as the interpreter's own main() does it, so that no frame of ours is
 * in a traceback or counts towards the recursion limit.
 */
#include "runner/warm/interpreter.h"

#include <poll.h>
#include <signal.h>

#include "base/strv.h"
#include "runner/warm/pages.h"
#include "runner/warm/python_api.h"

enum { EXIT_CANNOT_OPEN = 2, EXIT_CANNOT_FLUSH = 120, EXIT_OUR_FAULT = 125 };

/* The namespace of template.py. */
static PyObject *helper;

/* The variables as they were before a preloaded module could change any. */
static asb_strv first_env;

/* Read once in the template, since a fork copies each page of Python's that it so much as uses. */
static const char *script_path;
static bool has_secrets;

static int early_exit_code = -1;

/* atexit() itself is not in the shared C library. NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*)
 */
int __cxa_atexit(void (*handler)(void *), void *argument, void *library);

/* From Python 3.11 on, the call is hidden from a job's sys.settrace(). */
static PyObject *call_helper(const char *name, PyObject *first, PyObject *second)
{
    if (PyThreadState_EnterTracing)
        PyThreadState_EnterTracing(PyThreadState_Get());
    PyObject *function = PyDict_GetItemString(helper, name);
    PyObject *result = PyObject_CallFunctionObjArgs(function, first, second, NULL);
    if (PyThreadState_LeaveTracing)
        PyThreadState_LeaveTracing(PyThreadState_Get());
    return result;
}

static bool call_on_entry(const char *name, const char *entry)
{
    PyObject *bytes = PyBytes_FromString(entry);
    return bytes && call_helper(name, bytes, NULL);
}

bool asb_interpreter_start(int argc, char **argv, const char *helper_source, const char *hash_seed)
{
    if (!PyConfig_InitPythonConfig) {
        fputs("it is not CPython 3.8 or later", stderr);
        return false;
    }
    asb_strv_extend(&first_env, (const char *const *)environ);
    /* Every slot of a runner has the same seed, so that no result depends on which a job gets. */
    const bool own_seed = !getenv("PYTHONHASHSEED");
    if (own_seed && setenv("PYTHONHASHSEED", hash_seed, true) < 0)
        return false;
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    if (PyConfig_SetBytesArgv(&config, argc, argv).type != 0 ||
        Py_InitializeFromConfig(&config).type != 0)
        return false;
    PyConfig_Clear(&config);

    helper = PyDict_New();
    if (!helper || !first_env.items ||
        PyDict_SetItemString(helper, "__builtins__", PyEval_GetBuiltins()) < 0 ||
        !PyRun_StringFlags(helper_source, PY_FILE_INPUT, helper, helper, NULL))
        return false;
    return !own_seed || call_on_entry("unset_variable", "PYTHONHASHSEED");
}

/*
 * Exit handlers run last to first, so this one follows the job's own. It spares the job those of
 * the preloaded libraries, which only release the template's memory.
 */
static void leave_early(void *unused)
{
    (void)unused;
    if (early_exit_code < 0)
        return;
    fflush(NULL);
    _exit(early_exit_code);
}

/* The dynamic linker and Python's caches then have less to look up, and to write, in each fork. */
static void rehearse(void)
{
    static char text[] = "def f(a, b=0):\n"
                         "    'text'\n"
                         "    return sorted({x: str(x + 0.5) for x in range(a)}), [a] * b\n"
                         "assert f(2) != (len('a'), max(1, 2))\n";
    PyObject *globals = PyDict_New();
    FILE *file = fmemopen(text, strlen(text), "r");
    if (globals && file)
        Py_DecRef(PyRun_FileExFlags(file, "", PY_FILE_INPUT, globals, globals, true, NULL));
    PyErr_Clear();
    Py_DecRef(globals);
}

const char *asb_interpreter_prepare(const char *preload, int own_fds)
{
    rehearse();
    /* Before the modules, of whose code most jobs run too little to repay the copying. */
    if (!asb_pages_pass_on_code())
        return NULL;
    PyObject *modules = PyBytes_FromString(preload), *count = PyLong_FromLong(own_fds);
    PyObject *report = modules && count ? call_helper("prepare", modules, count) : NULL;
    if (!report)
        return NULL;
    script_path = PyBytes_AsString(PyDict_GetItemString(helper, "script_bytes"));
    has_secrets = PyObject_IsTrue(PyDict_GetItemString(helper, "renewals"));
    /* Python specialises a function's code, in place, after a few calls. */
    for (int calls = 0; calls < 16; calls++) {
        Py_DecRef(call_helper("renew_secrets", NULL, NULL));
        Py_DecRef(call_helper("can_skip_teardown", NULL, NULL));
        PyErr_Clear();
    }
    asb_pages_compact_heaps();
    __cxa_atexit(leave_early, NULL, NULL);
    /* Once serves for every fork, as the parent never runs Python again. */
    PyOS_BeforeFork();
    return PyBytes_AsString(report);
}

/* Prints an uncaught exception and gives the exit code, or -1 for an end by SIGINT. */
static int report_exception(bool *ret_asked_to_exit)
{
    bool interrupted = PyErr_Occurred() == PyExc_KeyboardInterrupt;
    *ret_asked_to_exit = PyErr_ExceptionMatches(PyExc_SystemExit);
    PyObject *kind, *value, *traceback;
    PyErr_Fetch(&kind, &value, &traceback);
    if (!call_helper("flush_streams", NULL, NULL))
        PyErr_Clear();
    if (!*ret_asked_to_exit) {
        PyErr_Restore(kind, value, traceback);
        PyErr_Print();
        return interrupted ? -1 : 1;
    }

    /* PyErr_Print() would exit by the slow way. */
    PyErr_NormalizeException(&kind, &value, &traceback);
    PyObject *code = call_helper("exit_code", value, NULL);
    PyErr_Clear();
    Py_DecRef(kind);
    Py_DecRef(value);
    Py_DecRef(traceback);
    return code ? (int)PyLong_AsLong(code) : 1;
}

static int run_script(const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        perror(path);
        return EXIT_CANNOT_OPEN;
    }
    PyObject *globals = PyDict_GetItemString(helper, "main");
    int code = 0;
    bool asked_to_exit = false;
    if (!PyRun_FileExFlags(file, path, PY_FILE_INPUT, globals, globals, true, NULL))
        code = report_exception(&asked_to_exit);
    else if (!call_helper("flush_streams", NULL, NULL))
        PyErr_Clear();

    if (!asked_to_exit && (PyDict_DelItemString(globals, "__file__") < 0 ||
                           PyDict_DelItemString(globals, "__cached__") < 0))
        PyErr_Clear();
    return code;
}

/* The first two steps of the interpreter's own exit: wait for threads, then call `atexit`. */
static void run_exit_hooks(void)
{
    PyObject *threading = PyDict_GetItemString(PyImport_GetModuleDict(), "threading");
    if (threading && !PyObject_CallMethod(threading, "_shutdown", NULL))
        PyErr_WriteUnraisable(threading);
    PyObject *hooks = PyDict_GetItemString(PyImport_GetModuleDict(), "atexit");
    if (hooks && !PyObject_CallMethod(hooks, "_run_exitfuncs", NULL))
        PyErr_Clear(); /* it has printed that already */
}

/* An object written in C, such as a database connection, may have work to do when it closes. */
static bool holds_descriptors(void)
{
    struct pollfd fds[32];
    for (size_t i = 0; i < ASB_COUNT(fds); i++)
        fds[i] = (struct pollfd){ .fd = STDERR_FILENO + 1 + (int)i };
    bool any = poll(fds, ASB_COUNT(fds), 0) < 0;
    for (size_t i = 0; i < ASB_COUNT(fds); i++)
        any |= !(fds[i].revents & POLLNVAL);
    return any;
}

/* The teardown writes to nearly every page of the template, which takes longer than most jobs. */
static int finalise(int code)
{
    run_exit_hooks();
    PyObject *done = holds_descriptors() ? NULL : call_helper("can_skip_teardown", NULL, NULL);
    if (done && PyObject_IsTrue(done) == 1) {
        early_exit_code = code;
        return 0;
    }
    PyErr_Clear();
    if (!call_helper("release", NULL, NULL))
        PyErr_Clear();
    return Py_FinalizeEx();
}

static bool has_entry(const char *const *list, const char *entry)
{
    while (list && *list && !asb_streq(*list, entry))
        list++;
    return list && *list;
}

/* A job has variables of its own, and some of the sandbox's follow from its limits. */
static bool take_variables(const char *const *env)
{
    const char *const *first = asb_strv_items(&first_env);
    for (const char *const *entry = first; *entry; entry++)
        if (!has_entry(env, *entry) && !call_on_entry("unset_variable", *entry))
            return false;
    for (; env && *env; env++)
        if (!has_entry(first, *env) && !call_on_entry("set_variable", *env))
            return false;
    return true;
}

void asb_interpreter_run(const char *const *env)
{
    PyOS_AfterFork_Child();
    if (!take_variables(env) || (has_secrets && !call_helper("renew_secrets", NULL, NULL))) {
        PyErr_Print();
        _exit(EXIT_OUR_FAULT);
    }
    int code = run_script(script_path);
    bool flushed = finalise(code) == 0;
    if (code < 0) {
        signal(SIGINT, SIG_DFL);
        kill(getpid(), SIGINT);
        code = 128 + SIGINT;
    }
    exit(flushed ? code : EXIT_CANNOT_FLUSH);
}
