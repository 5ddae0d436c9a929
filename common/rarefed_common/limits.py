"""Hard limits, set above real use. Both sides refuse anything past them."""

MIN_COHORT = 3  # with two sites, each can subtract its own part from the sum
MAX_SITES = 1024
MAX_COLUMNS = 2000
MAX_LEVELS = 1000
MAX_CLASSES = 100
MAX_ROUNDS = 100_000
MAX_JOB_BYTES = 1 << 20
MAX_VECTOR_BITS = 1 << 29  # 33 million 16-bit values
MAX_STATE_BYTES = 1 << 29
MAX_CONTROL_BYTES = 1 << 18  # any message from a site that is not an upload or a state
MAX_DOWNLOAD_BYTES = 3 << 28  # a product of uploads, with the state that it applies to
MAX_UNASKED_PER_SECOND = 5  # messages from a site, beyond one answer to each that it was sent
MAX_UNASKED_BURST = 200
