"""Runs evaluations under Inspect AI with a scripted model, and writes what it saw to seen.json."""

import asyncio
import json
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironment, sandbox
from inspect_ai.util._sandbox.self_check import self_check

from agent_sandbox import SandboxError

MODEL = "mockllm/model"
seen = {}
used = []


def evaluate(steps, sample=None, config=None, model=MODEL):
    task = inspect_ai.Task(
        dataset=[sample or Sample("go")], solver=steps, sandbox=("agent-sandbox", config)
    )
    (log,) = inspect_ai.eval(task, model=model, display="none")
    assert log.status == "success", log.error.message
    return log


@solver
def checking():
    async def solve(state, _generate):
        # Without the wrapper that would copy each of the large inputs to the log.
        used.append(sandbox().as_type(SandboxEnvironment))
        seen["self_check"] = await self_check(used[0])
        seen["patient"] = (await sandbox().exec(["true"], timeout=7200)).success
        return state

    return solve


def call_bash(commands, **options):
    """What the model is told of each command: its output, or the kind of error."""
    outputs = [ModelOutput.for_tool_call(MODEL, "bash", {"command": line}) for line in commands]
    outputs.append(ModelOutput.from_content(MODEL, "done"))
    for output in outputs:
        output.usage = ModelUsage()  # or Inspect would download a tokenizer to count with
    model = get_model(MODEL, custom_outputs=outputs)
    log = evaluate([use_tools(bash(timeout=3)), generate()], model=model, **options)
    answers = [message for message in log.samples[0].messages if message.role == "tool"]
    return [answer.error.type if answer.error else answer.text for answer in answers]


evaluate(checking())
try:
    asyncio.run(used[0].exec(["true"]))
except SandboxError as error:
    seen["afterwards"] = type(error).__name__

seen["tools"] = call_bash(
    ["cat data/a b", "sleep 60", "head -c 11M /dev/zero | tr '\\0' x", "echo still here"],
    sample=Sample("go", files={"data/a": "given\n"}, setup="#!/bin/sh\necho set up > b\n"),
)

Path("few.ini").write_text("extends = agent\nnofile = 77\n")
(seen["profile"],) = call_bash(["ulimit -n"], config="few.ini")

Path("compose.yaml").write_text("services: {}\n")
try:
    call_bash([], config="compose.yaml")
except (ValueError, AssertionError) as error:
    seen["refusal"] = str(error)

Path("seen.json").write_text(json.dumps(seen))
