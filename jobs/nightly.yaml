# A suite for `deconfound nightly`, sized for a CPU. To gate your own model, add --set model.name=... and raise
# the limits: a loss of a few points shows only on about a thousand originals.
name: Nightly robustness
out: ../runs/nightly              # a folder or a URI: one folder a night, the baselines and index.html
jobs:
  - quickstart.yaml
  - job: comprehension/multiplication.yaml
    set: [data.limit=20]
gate:
  margin: 0.01                    # the loss to tolerate: one point
  alpha: 0.05                     # the chance of a false alarm, for the whole suite
webhook_env: DECONFOUND_WEBHOOK   # the variable that holds a Slack webhook's address, if it is set
# address: http://127.0.0.1:8265  # a cluster for the jobs; out must then be shared storage
# url: https://reports.example.com/nightly/   # where you serve out, for the link in each post
