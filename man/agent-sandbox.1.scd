agent-sandbox(1)

# NAME

agent-sandbox - run untrusted code under a named hardening profile

# SYNOPSIS

*agent-sandbox run* [_flags_] (*--code* _text_ | *--file* _path_ | *--* _command_...)

*agent-sandbox* _command_ [_flags_]

# DESCRIPTION

*agent-sandbox* runs code that nobody has read, reports truthfully how it ended,
and measures what each kind of sandbox stops. By default it needs no daemon, no
image and no root.

A _profile_ says what the program may do, and a _back end_ builds the walls. A
protection that cannot be applied is a refusal, not a weaker sandbox.

*--help* after a command lists its flags. *--version* prints the version.

# COMMANDS

## run

Runs one program in a fresh sandbox. Its output streams as it is written, and one
last line on standard error says how it ended. Takes the POLICY FLAGS.

*--code* _text_, *--file* _path_
	The source code to run. The path *-* is standard input.

*--language* _name_
	bash, c, cpp, csharp, go, go\_test, java, lua, node, perl, php, pytest, python,
	r, ruby, rust, sh or typescript, or another name of one, such as python3,
	javascript or c++. The default follows the file's extension, then its #! line, and is otherwise python.

*--stdin* _text_, *-i*
	The program's input. *--stdin -* and *-i* pass the caller's on. Without
	either, the input is empty.

*--tty*
	Give the program a terminal of its own, and pass keys and window sizes on.

*--cwd* _folder_
	Start in this folder of the working directory.

*--file-in* _local_[:_name_]
	Copy in a file or a folder. Repeatable.

*--file-out* _name_
	Bring back the regular files and folders that match a name or a glob, with
	their modification times. No symbolic link is followed. Repeatable.

*--out-dir* _folder_
	Where those files go. Without *--json* the default is _./sandbox-out_.

*--save* _name_, *--force*
	If the program exits 0, keep the sandbox's files as a snapshot, which
	*--snapshot* _name_ starts from. It holds no processes. *--force* replaces
	one of that name.

*--json*
	Print the whole result as one line of JSON, even after an error.

*--quiet*
	Drop the hints and the last line.

## shell

*shell* [*--* _command_...] runs bash, or the command, in a sandbox that has the
current folder at its own path, a home that lasts for that folder, a terminal if
there is one, and no limit on time or output. Git's hooks and settings, _.envrc_ and
the settings of editors and agents are read-only, and new ones are renamed at exit.
Takes the POLICY FLAGS, with the profile *coding*. Exits as *run* does.

*--review*
	Hold the changes back, show them at exit, and apply them on a yes.

*--force*
	Share the current folder even if it is, or holds, a home folder.

*--quiet*
	Drop the greeting and the hints.

## box

Keeps a sandbox open under a name, held by a process of its own that only the
same user can reach, until it is closed or reaches its *--lifetime*.

*box open* _name_
	Open one. Takes the POLICY FLAGS.

*box exec* _name_ [*-i*] [*--tty*] [*--json*] *--* _command_...
	Run a command in it, and exit as *run* does. Files last from one command to the
	next, but *cd* and *export* do not; Python and C have a shell that lasts. *--cwd*, *--env*, *--timeout* and
	*--quiet* apply to this command alone.

*box cp* _source_ _destination_
	Copy a file or a folder. Either path may be _name_:_path_.

*box list* [*--json*]
	List those that are open.

*box diff* _name_ [*--mount* _inside_] [*--names*]
	Print the changes in an overlay mount as a patch, or list the changed paths.

*box apply* _name_ [*--everything*]
	Write them to the host. What the host would later run needs *--everything*.

*box snapshot* _name_ _snapshot_ [*--force*]
	Keep its files, for *--snapshot* to start from.

*box close* _name_
	End it, and wait until nothing of it is left.

## batch

*batch* _jobs.jsonl_ runs each line's job in a clean sandbox, and writes one result
line for each, in finishing order. *-* reads standard input. Takes the POLICY
FLAGS.

*--out* _file_, *--force*, *--resume*
	Write the results to a file; replace it; or run only the jobs that it lacks.

*--jobs* _n_
	Run this many at once. The default is the number of CPUs.

*--cold*, *--preload* _modules_
	Start Python anew for each job; or import these trusted modules once.

*--fresh*
	Build every job's sandbox anew. Otherwise, on *native*, each worker's sandbox is
	reset between jobs, and results say *reused*.

*--remote* _url_, *--token-file* _file_
	Run the jobs on *serve* workers, with this token.

*--quiet*
	Show no progress bar and no summary.

## grade

*grade* _samples_ *--problems* _file_ grades a model's samples against HumanEval's or
MBXP's problems, and prints pass@k. Each file is JSON Lines or a JSON array, and may
be gzip. Takes the POLICY FLAGS, with the profile *judge*. Exits with 1 if a sample
could not be graded.

*--k* _k_,...
	Report pass@ these. The default is 1, 10 and 100, as far as the samples allow.

*--json*
	Print the score as JSON.

*--out* _file_, *--force*, *--resume*
	Write each sample's result to a file; replace it; or grade only what it lacks.

*--jobs* _n_, *--cold*, *--fresh*, *--preload* _modules_, *--quiet*
	As for *batch*.

## serve

Offers sandboxes over HTTP: its own API, E2B's and SandboxFusion's, and a web page.
Every request needs the token. The POLICY FLAGS apply to each profile on offer.

*--listen* _host_:_port_, *--server-name* _name_
	Where to listen (127.0.0.1:8750), and another Host to answer to.

*--token-file* _file_
	The token. Without it, one is made and printed.

*--tls-cert* _file_, *--tls-key* _file_
	Serve HTTPS with this PEM chain and key.

*--profiles* _profile_...
	The profiles on offer, the default first.

*--cold*, *--fresh*, *--preload* _modules_
	As for *batch*.

*--allow-chaos*
	Let the page run *chaos* and *latency*.

*--jobs* _n_, *--queue* _n_, *--max-sandboxes* _n_, *--max-connections* _n_
	Bounds on runs at once, waiting runs, open sandboxes and connections.

*--max-body* _size_, *--max-lifetime* _seconds_, *--header-timeout* _seconds_
	Bounds on a request's body, an open sandbox's life and the time for headers.

*--max-upload* _size_, *--max-stored* _n_, *--max-stored-size* _size_
	Bounds on an E2B upload, and on paused sandboxes and snapshots together.

*--port-domain* _name_[:_port_], *--public-ports*
	Offer E2B sandboxes' ports at PORT-ID._name_; and without their traffic token.

*--drain-timeout* _seconds_
	The time for work in hand to finish after SIGTERM.

## mcp

An MCP server on standard input and output. It gives a model one open sandbox,
under a policy that the model cannot loosen. Takes the POLICY FLAGS; the default
profile is *agent*.

Under *--profile coding*, or any policy with *--home*, the model's commands share one
shell, so *cd*, *export* and *source* last. Otherwise each gets a new shell.

## demo

Runs an ordinary program and then five attacks under the available targets, and
shows the evidence.

## chaos

Runs real attack programs under each target, in a disposable arena, and prints
which succeed. A _target_ is _profile_ or _profile_@_backend_.

*--profiles* _target_...
	The default is subprocess, docker-baseline and hardened.

*--wrap* [_name_=]_command_
	Score any other sandbox: a command that runs the Python program on its
	standard input. Repeatable.

*--attacks* _name_..., *--reps* _n_
	Which attacks to run, and how many times (3).

*--list*
	List the attacks, and run none.

*--image* _name_, *--runtime* _name_
	The image and the runtime for targets on an engine.

*--evidence*, *--progress-json*
	Print the evidence for blocked attacks too; or print each cell as a line of
	JSON in place of the matrix.

*--ablate*
	Run with each protection off, and with each alone.

*--budget* _limit_=_value_,...
	Add bombs just above these limits.

*--expect* _file_
	Fail when anything that this earlier report blocked is no longer blocked.

*--out* _file_, *--html* _file_, *--force*
	Write the report as JSON or as one web page; replace an existing file.

## latency

Times one line of Python under each target, in shuffled rounds, and compares the
targets in pairs. *--profiles*, *--wrap*, *--out* and *--force* are as for *chaos*.

*--rounds* _n_, *--seed* _n_
	The samples of each target (100), and the seed of their order (0).

*--ablate*
	Price each protection by running without it.

## profiles

*profiles* [_target_...] lists each profile's limits, and the mechanism that enforces
each on this host. Takes *--json*.

## doctor

Tries each kernel feature and engine, and names the fix for what is missing. Takes
*--json*.

*--fix*
	As root, install the launcher and the AppArmor profile that Ubuntu 24.04
	needs before it allows user namespaces.

## export

*export* docker|compose|kubernetes|seccomp prints a profile in that form. Takes the
POLICY FLAGS.

## image

Manages the store of images and snapshots, _$XDG_DATA_HOME/agent-sandbox_.
*image pull* _ref_ gets _NAME_[:_TAG_], _NAME_@_DIGEST_, oci:_DIR_[:_TAG_] or
docker-archive:_FILE_, with the logins of Docker's configuration. *image list*
shows the store. *image remove* _name_ forgets an image or a snapshot, and
*image prune* frees the layers that no name and no running sandbox needs.
*--json* prints the outcome as JSON, and *--quiet* shows no progress.

## cleanup

Removes the cgroups, folders, containers and Pods of runs whose owner has gone.
*--session* _name_ selects what carries that label, and *--backend* _name_ asks one
back end only.

# POLICY FLAGS

A _size_ reads as 128m, 128M, 128MiB or bytes. *none* lifts a resource limit.

*--profile* _name_|_file_
	See PROFILES. The other flags override it.

*--backend* _name_
	auto, native, landlock, docker, podman, gvisor, microvm or kubernetes.

*--timeout* _seconds_, *--grace* _seconds_
	Wall time, at most 3600 or *none*, and the time from SIGTERM to SIGKILL
	after it. Time spent waiting for the output to be read does not count.

*--cpu-time* _seconds_, *--lifetime* _seconds_
	CPU time, and the life of a sandbox that stays open or whose output
	nobody reads.

*--memory* _size_, *--cpus* _n_, *--pids* _n_
	Memory with no swap, CPUs, and processes and threads.

*--nofile* _n_, *--fsize* _size_, *--stack* _size_
	Each process's open files, largest file and stack.

*--workspace* _size_, *--tmp* _size_, *--output-limit* _size_
	The working directory, _/tmp_, and the output kept from each stream.
	*run* without *--json* takes *--output-limit none*, and streams it all.

*--tmp-exec*
	Let programs in _/tmp_ be executed.

*--stdin-file*
	Give a job's input as a read-only file, not a pipe.

*--quiet-cases*
	Let no amount of standard error fail a case, and leave the output of one that
	passes out of the result.

*--env* _name_[=_value_]
	Set a variable, or pass on the caller's value. Repeatable.

*--mount* _local_:_inside_[:rw|:overlay]
	Share a file or folder, read-only unless it says rw. A writable mount has no
	size limit, and code can leave things in it that you later run. With overlay,
	writes go to a layer of the sandbox's own, and the folder stays as it was.
	Repeatable.

*--writable-root*
	Writes to the root go to a throwaway layer. With it *--user 0* is allowed:
	root inside, and unprivileged outside.

*--storage* memory|disk
	Where the working directory, the home and writable layers live. They share the
	size that *--workspace* gives. On disk _/tmp_ does too, they are not charged
	to memory, and the size is polled.

*--home* _path_
	A writable home folder inside, apart from the working directory.

*--workdir* _path_, *--user* _uid_[:_gid_]
	The working directory's path and the user, inside.

*--compile-flags* _text_
	More flags for the C or C++ compiler.

*--language-file* _file_
	One more language: its name, its extensions, and the commands that compile and
	run it. Repeatable. See docs/languages.md.

*--python* _path_
	A venv, conda or pyenv interpreter, with its packages and editable installs.

*--tool* _name_|_path_
	A toolchain from the caller's home, read-only, on PATH and without its credential
	files: rustup, nvm, pyenv, conda, uv, go, a folder or a program. Repeatable.

*--with* _package_,..., *--requirements* _file_
	Python packages, installed once into a cache.

*--rootfs* _folder_, *--image* _ref_
	Another root file system, or an image, named as for *image pull*.

*--snapshot* _name_
	Start from the files that *run --save* kept, with their image and folders.

*--runtime* _name_, *--kernel* _file_
	The engine's runtime, and the kernel that microvm boots.

*--network* none|full|_name_
	Loopback only, unrestricted, or an engine's network.

*--publish* [_host_port_:]_port_
	Offer a port inside on the host's 127.0.0.1. A _host_port_ of 0 picks a free
	one. Repeatable.

*--allow-host* _host_[:_port_]
	Allow a host through the proxy. Repeatable.

*--gateway* _name_=_address_, *--gateway-header* _name_=_header_
	Offer one service on a loopback port inside, and add a header to its
	requests outside. Repeatable.

*--allow-syscall* _name_
	Add a system call to the allow-list. Repeatable.

*--cgroup-parent* _path_
	Make the sandbox's cgroups under this one.

*--best-effort*
	Run even where a protection cannot be applied.

*--session* _name_, *--audit-log* _file_|journald|syslog
	A label for runs, and where to append each of their events.

# PROFILES

*hardened*
	One untrusted snippet, and the default: a read-only root, loopback only, no
	capabilities, a system-call allow-list, private namespaces and small limits.

*agent*
	The same protections, with room for real tools.

*judge*
	The same protections, for grading: CPU time as the limit, a deep stack, large
	output, and input as a file.

*coding*
	The same protections, for a coding agent: 10 GiB on disk, a home apart from the
	project, programs in /tmp, and 600 s for each command.

*docker-baseline*
	Docker's defaults with limits. It is not hardened. Its alias is *default*.

*subprocess*
	No isolation: the unsafe control.

A profile file holds _key_ = _value_ lines, whose keys are the policy flags' names.
*extends* = _profile_ names its base, which is otherwise *hardened*.

# ENVIRONMENT

*AGENT_SANDBOX_TOKEN*
	The token for *batch --remote*.

*AGENT_SANDBOX_EMULATE*
	Set to 1, makes microvm use software emulation even where KVM works.

*XDG_CACHE_HOME*
	Installed packages and other things that are built once are kept in its
	_agent-sandbox_ folder. The default is _~/.cache_.

*XDG_DATA_HOME*
	Images, snapshots and the homes of *shell* are kept in its _agent-sandbox_
	folder. The default is _~/.local/share_.

# EXIT STATUS

*run*, *shell* and *box exec* exit with the program's own code, 128+N after signal N,
124 after a timeout, 126 or 127 when the command cannot be run or found, and 125 when the fault is not
the program's. The other commands exit with 1 after a failure and 2 after a usage
error.

# EXAMPLES

Run a line of Python:

	agent-sandbox run --code 'print(2 + 2)'

Get the result of a command as JSON, under tighter limits:

	agent-sandbox run --json --timeout 3 --memory 64m -- uname -s

# SEE ALSO

*bwrap*(1), *namespaces*(7), *cgroups*(7), *seccomp*(2)
