"""Stands in for a platform's runtime: imports an exported handler.py, and calls it with each line of its input.

It runs as a script, in any Python, so it imports only the standard library.
"""

import json
import sys


def main(platform, folder):
    output, sys.stdout = sys.stdout, sys.stderr
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True  # as on Lambda, where the folder is read-only
    import handler

    call = handler.EndpointHandler(folder) if platform == "huggingface" else lambda event: handler.handler(event, None)
    for line in sys.stdin:
        try:
            outcome = {"result": call(json.loads(line))}
        except Exception as error:
            outcome = {"error": str(error)}
        print(json.dumps(outcome), file=output, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
