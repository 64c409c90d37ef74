"""Running a job on Ray: stages, actor pools, resume and submission."""
