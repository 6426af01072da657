"""The work behind the docks, on a thread of its own, and the session that owns the result on show."""
