// The programs in the "Example" menu.

export const EXAMPLES = [
  {
    name: "Look around",
    language: "python",
    code: `import os
import socket

print("user      ", os.getuid())
print("directory ", os.getcwd())
print("processes ", [p for p in os.listdir("/proc") if p.isdigit()])
print("interfaces", [name for _, name in socket.if_nameindex()])

# Only the working directory and /tmp take writes.
for path in ["notes.txt", "/usr/notes.txt"]:
    try:
        open(path, "w").close()
        print("wrote     ", path)
    except OSError as error:
        print("refused   ", path, "-", error.strerror)
`,
  },
  {
    name: "Draw a plot",
    language: "python",
    profile: "agent",
    code: `import matplotlib.pyplot as plt
import numpy as np

t = np.linspace(0, 12, 400)
plt.figure(figsize=(7, 3.4), layout="tight")
for damping in (0.1, 0.3, 0.8):
    plt.plot(t, np.exp(-damping * t) * np.cos(2 * t), label=damping)
plt.legend(title="damping")
plt.savefig("waves.png")
print("saved waves.png")
`,
  },
  {
    name: "Use 300 MiB",
    language: "python",
    profile: "hardened",
    second: "agent",
    code: `held = []
for step in range(1, 7):
    held.append(b"x" * (50 << 20))
    print(step * 50, "MiB", flush=True)
`,
  },
  {
    name: "Never finish",
    language: "python",
    limits: { wall_seconds: 2 },
    code: `print("spinning", flush=True)
while True:
    pass
`,
  },
  {
    name: "Compile C",
    language: "c",
    code: `#include <stdio.h>

int main(void)
{
    long sum = 0;
    for (int i = 1; i <= 1000; i++)
        sum += i * i;
    printf("%ld\\n", sum);
}
`,
  },
  {
    name: "Compile Java",
    language: "java",
    profile: "judge",
    code: `import java.util.stream.LongStream;

public class Squares {
    public static void main(String[] args) {
        System.out.println(LongStream.rangeClosed(1, 1000).map(i -> i * i).sum());
    }
}
`,
  },
  {
    name: "Compile Rust",
    language: "rust",
    profile: "judge",
    code: `fn main() {
    let sum: u64 = (1..=1000).map(|i| i * i).sum();
    println!("{sum}");
}
`,
  },
  {
    name: "Grade a solution",
    language: "python",
    profile: "judge",
    code: `def median(numbers):
    return sorted(numbers)[len(numbers) // 2]
`,
    entryPoint: "median",
    test: `assert median([3, 1, 2]) == 2
assert median([4, 1, 3, 2]) == 2.5
`,
  },
];
