"""The back ends on Ray: its driver, the task, and the sandbox that a task watches."""
