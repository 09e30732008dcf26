# Laid over deploy/compose.yaml. Paths are relative to that file.
x-probed: &probed
  volumes: [../tests/containers/probe:/probe:ro]

services:
  coordinator-setup:
    pull_policy: never
  coordinator:
    environment:
      FLPADPM_ROUNDS: 9
      FLPADPM_TRAIN_DEADLINE: 900
      FLPADPM_STAGE_DEADLINE: 900 # so that only keepalives can find a cut link
  college:
    <<: *probed
    environment: { PYTHONPATH: /probe, HOLD_ROUNDS: "2" }
  institute:
    <<: *probed
    environment: { PYTHONPATH: /probe, HOLD_ROUNDS: "5" }
  polytechnic:
    <<: *probed
    environment: { PYTHONPATH: /probe, HOLD_ROUNDS: "1 8" }
  university:
    <<: *probed
    environment: { PYTHONPATH: /probe, HOLD_ROUNDS: "3 6" }
