"""The server's model. Like the simulator, it echoes requests, copies labelled lines and plays a scenario's actions."""

import re

from agypool_sim.extraction import break_schema, extract, fitted
from agypool_sim.wire import PAGE_BREAK

_RETIRED = "Gemini 3.5 Flash is no longer available. Please switch to Gemini 3.8 Flash."


def next_part(seen, action):
    """Give the model's next message, and whether it is a sound answer."""
    calls = list(_tool_calls(seen, action))
    if len(seen.results) < len(calls):
        name, arguments = calls[len(seen.results)]
        return _call(name, arguments | {"toolAction": "Working", "toolSummary": "Work"}), False
    schema = seen.tools.get("finish")
    texts = seen.documents + _viewed(seen)
    match action["do"]:
        case "empty":
            return {"text": ""}, False
        case "retired":
            return {"text": _RETIRED}, False
        case "no_schema":
            return {"text": "Sorry, I could not put that into the requested form."}, False
        case "bad_schema":
            return _call("finish", action.get("data", break_schema(schema))), False
    if schema:
        found = extract(schema, "\n".join(texts or dict.fromkeys([seen.request or "", *reversed(seen.prompts)])))
        return _call("finish", fitted(schema, action["data"]) if "data" in action else found), True
    echo = [f"Simulated answer to: {seen.request}", *(text.replace(PAGE_BREAK, "") for text in texts if text)]
    return {"text": action.get("text", "".join(text.removesuffix("\n") + "\n" for text in echo))}, True


def _tool_calls(seen, action):
    """Yield the turn's calls, as far as the results so far allow."""
    found = re.search(r"(?i)working directory[^/]*(/\S*\w)", seen.instructions)
    folder = found[1] if found else "/"
    path, prompt = action.get("path", ""), "".join(seen.prompts[-1:])
    path = path if path.startswith("/") else f"{folder}/{path}"
    match action["do"]:
        case "read":
            yield "view_file", {"AbsolutePath": path}
        case "write":
            text = action.get("text", "New")
            yield "write_to_file", {"TargetFile": path, "CodeContent": text, "Overwrite": True, "Description": "New"}
        case "command":
            yield "run_command", {"CommandLine": action.get("line", "ls"), "Cwd": folder, "WaitMsBeforeAsync": 5000}
        case "loop":
            yield from [("view_file", {"AbsolutePath": "/outside/the/workspace.txt"})] * (len(seen.results) + 1)
        case "search_web":
            yield "search_web", {"query": seen.request}
        case "subagent":
            yield "invoke_subagent", {"Subagents": [{"TypeName": "self", "Role": "Helper", "Prompt": "Help"}]}
        case "replace":
            yield "list_dir", {"DirectoryPath": folder}
            yield "grep_search", {"SearchPath": folder, "Query": action["old"], "MatchPerLine": True}
            for line, file in re.findall(r'"line_number": (\d+), "path": "([^"]+)"', "".join(seen.results[1:2])):
                where = {"TargetFile": file, "StartLine": int(line), "EndLine": int(line), "AllowMultiple": False}
                change = {"TargetContent": action["old"], "ReplacementContent": action["new"]}
                yield "replace_file_content", where | change | {"Instruction": "Replace", "Description": "Replace"}
        case _ if "view_file" in seen.tools and action["do"] != "unread":
            # The files that the prompt names, beyond as many as came with it.
            for file in re.findall(r"(?<!\S)/\S+\.\w+", prompt)[seen.attached :]:
                yield "view_file", {"AbsolutePath": file}


def _viewed(seen):
    """Give the lines that file tools have shown in this turn, without their numbers."""
    return ["\n".join(lines) for result in seen.results if (lines := re.findall(r"(?m)^\d+: (.*)", result))]


def _call(name, arguments):
    return {"functionCall": {"name": name, "args": arguments}}
