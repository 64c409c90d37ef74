"""What is asked: examples, tasks, prompts, and reading and grading answers."""
