// Mono's Debug.Assert and Trace.Assert let a program go on and exit 0, so a wrong answer would
// pass. These take their place, and end the program as .NET does.
namespace System.Diagnostics
{
    internal class Debug
    {
        public static void Assert(bool condition, string message = "", string detail = "")
        {
            if (!condition)
                Fail(message, detail);
        }

        public static void Fail(string message, string detail = "")
        {
            Console.Out.Flush();
            Console.Error.WriteLine("Assertion failed. {0} {1}\n{2}", message, detail, new StackTrace(1));
            Environment.Exit(134);
        }

        // With no debugger attached, these go nowhere.
        public static void Print(params object[] values) { }
        public static void Write(params object[] values) { }
        public static void WriteLine(params object[] values) { }
        public static void WriteIf(bool condition, params object[] values) { }
        public static void WriteLineIf(bool condition, params object[] values) { }
        public static void TraceInformation(params object[] values) { }
        public static void TraceWarning(params object[] values) { }
        public static void TraceError(params object[] values) { }
        public static void Indent() { }
        public static void Unindent() { }
        public static void Flush() { }
    }

    internal class Trace : Debug { }
}
