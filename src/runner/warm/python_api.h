/* The few names of CPython 3.8 and later that a template uses.
 *
 * They are declared here so that one object serves every version, and are weak so that it also
 * loads into a program that turns out not to be CPython. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

typedef struct PyObject PyObject;
typedef struct PyThreadState PyThreadState;

typedef struct {
    int type; /* 0 means success */
    const char *func, *err_msg;
    int exitcode;
} PyStatus;

/* Its layout changes with each version, and only CPython looks inside. */
typedef struct {
    _Alignas(16) char opaque[4096];
} PyConfig;

enum { PY_FILE_INPUT = 257 };

#define PY_API extern __attribute__((weak, visibility("default")))

PY_API PyObject *PyExc_KeyboardInterrupt, *PyExc_SystemExit;

PY_API void PyConfig_InitPythonConfig(PyConfig *config);
PY_API PyStatus PyConfig_SetBytesArgv(PyConfig *config, ssize_t argc, char *const *argv);
PY_API void PyConfig_Clear(PyConfig *config);
PY_API PyStatus Py_InitializeFromConfig(const PyConfig *config);
PY_API int Py_FinalizeEx(void);

PY_API PyThreadState *PyThreadState_Get(void);
PY_API void PyThreadState_EnterTracing(PyThreadState *state);
PY_API void PyThreadState_LeaveTracing(PyThreadState *state);

PY_API void PyOS_BeforeFork(void);
PY_API void PyOS_AfterFork_Child(void);

PY_API PyObject *PyRun_StringFlags(const char *text, int start, PyObject *globals, PyObject *locals,
                                   void *flags);
PY_API PyObject *PyRun_FileExFlags(FILE *file, const char *name, int start, PyObject *globals,
                                   PyObject *locals, int close_it, void *flags);

PY_API PyObject *PyErr_Occurred(void);
PY_API int PyErr_ExceptionMatches(PyObject *kind);
PY_API void PyErr_Fetch(PyObject **kind, PyObject **value, PyObject **traceback);
PY_API void PyErr_Restore(PyObject *kind, PyObject *value, PyObject *traceback);
PY_API void PyErr_NormalizeException(PyObject **kind, PyObject **value, PyObject **traceback);
PY_API void PyErr_Clear(void);
PY_API void PyErr_Print(void);
PY_API void PyErr_WriteUnraisable(PyObject *context);

PY_API PyObject *PyImport_GetModuleDict(void);
PY_API PyObject *PyEval_GetBuiltins(void);
PY_API PyObject *PyDict_New(void);
PY_API PyObject *PyDict_GetItemString(PyObject *dict, const char *key);
PY_API int PyDict_SetItemString(PyObject *dict, const char *key, PyObject *value);
PY_API int PyDict_DelItemString(PyObject *dict, const char *key);
PY_API PyObject *PyObject_CallFunctionObjArgs(PyObject *callable, ...);
PY_API PyObject *PyObject_CallMethod(PyObject *object, const char *name, const char *format, ...);
PY_API int PyObject_IsTrue(PyObject *object);
PY_API PyObject *PyBytes_FromString(const char *text);
PY_API char *PyBytes_AsString(PyObject *bytes);
PY_API PyObject *PyLong_FromLong(long number);
PY_API long PyLong_AsLong(PyObject *number);
PY_API void Py_DecRef(PyObject *object);
PY_API void *PyObject_Malloc(size_t size);
