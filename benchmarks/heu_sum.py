"""sf-heu's side of secure_sum.py, in a process of its own, as it has no build past Python 3.11.

Each line of input is one site's plaintexts, and an empty list asks for their sum. Each answer has
the CPU seconds so far, which leave out reading and writing.
"""

import json
import sys
import time
from collections import Counter

from heu import phe as heu

kit, seconds = heu.setup(heu.SchemaType.ZPaillier, int(sys.argv[1])), Counter()


def timed(stage, function, *arguments):
    start = time.process_time()
    results = list(map(function, *arguments))
    seconds[stage] += time.process_time() - start
    return results


product = None
for line in sys.stdin:
    plaintexts, total = json.loads(line), []
    if plaintexts:
        upload = timed("encode and encrypt", kit.encryptor().encrypt_raw, plaintexts)
        product = timed("add", kit.evaluator().add, product, upload) if product else upload
    else:
        total = timed("decrypt", kit.decryptor().decrypt_raw, product)
    print(json.dumps({"seconds": seconds, "total": total}), flush=True)
