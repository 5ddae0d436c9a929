"""A site's side of the secure sum: messages in, messages out, with no socket or clock."""
