#!/bin/sh
# java.sh SOURCE PROGRAM compiles one file, whatever its classes are called, into a jar that runs.
set -eu
command -v javac >/dev/null || exit 127
unset JAVA_TOOL_OPTIONS # which javac would announce among its errors

# The job's own files are beside the source, which may be outside the working directory.
files=$(dirname "$1")
build=$(mktemp -d)
mkdir "$build/classes"
jvm='-J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -J-XX:-UsePerfData -J-Xmx640m -J-Xss16m'

compile_as() {
    cp "$1" "$build/$2.java"
    # shellcheck disable=SC2086
    javac $jvm -encoding UTF-8 -nowarn -proc:none -cp "$files:$files/*:.:*" -d "$build/classes" \
        "$build/$2.java" 2>"$build/errors"
}

# A public class must be in a file of its own name. If the guess is wrong, javac names the class.
name=$(sed -En 's/^public +((final|abstract) +)?class +([A-Za-z0-9_]+).*/\3/p' "$1" | head -n 1)
if ! compile_as "$1" "${name:=Main}"; then
    name=$(sed -n 's/.* should be declared in a file named \(.*\)\.java$/\1/p' "$build/errors" |
        head -n 1)
    if [ -z "$name" ] || ! compile_as "$1" "$name"; then
        sed "s|^$build/||" "$build/errors" >&2
        exit 1
    fi
fi

# The first class that has a main method, of: the public one, Main, and the rest.
main=$(
    cd "$build/classes"
    for pattern in "$name.class" Main.class '*.class'; do
        find . -name "$pattern" -exec env LC_ALL=C grep -laP '\x01\x00\x04main' {} + |
            sort | tr '\n' '\0' | xargs -0r grep -laF '([Ljava/lang/String;)V' || true
    done | sed -n '1 { s|^\./||; s|\.class$||; s|/|.|g; p; }'
)
if [ -z "$main" ]; then
    echo 'error: no class has a method "public static void main(String[] args)"' >&2
    exit 1
fi

# When it runs, the jars are in the working directory, wherever the program is put.
{
    printf 'Main-Class: %s\nClass-Path: /proc/self/cwd/\n' "$main"
    for jar in "$files"/*.jar *.jar; do
        [ ! -f "$jar" ] || printf '  /proc/self/cwd/%s\n' "${jar##*/}"
    done
} >"$build/manifest"
# shellcheck disable=SC2086
exec jar $jvm -c -0 -f "$2" -m "$build/manifest" -C "$build/classes" .
