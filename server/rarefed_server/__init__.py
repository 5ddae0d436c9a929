"""The coordinator: select, collect, multiply, relay, store and export metrics."""
