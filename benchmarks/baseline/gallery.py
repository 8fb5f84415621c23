"""Create a gallery of simulated palms with version 0.1.0. Arguments: its path and its size."""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    from benchmarks import galleries  # That of version 0.1.0.

    print(json.dumps(galleries.filled_gallery(Path(sys.argv[1]), int(sys.argv[2])).id))
