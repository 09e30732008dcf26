# A coordinator and four institutions, on synthetic data. In this folder: docker compose up
# Each party has volumes of its own. They share only the folder of public certificates.
name: flpadpm

x-party: &party
  image: ${FLPADPM_IMAGE:-flpadpm}
  pull_policy: never # The first service builds it.
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-setup: &setup
  <<: *party
  network_mode: none
  healthcheck: { disable: true }
  entrypoint:
    - sh
    - -ec
    - |
      [ -n "$$(ls /data)" ] || flpadpm synthesise --out /data "$$@"
      institution_node init --name "$$0"

x-node: &node
  <<: *party
  restart: on-failure:5
  depends_on: [coordinator]
  environment:
    FLPADPM_COORDINATOR: coordinator:50051
  healthcheck:
    test: [CMD, institution_node, doctor, --health]
  # One run, then one list. A shell passes no signal on unless it is told to.
  command:
    - sh
    - -ec
    - |
      if [ -e /lists/risks.csv ]; then echo "The risk list is in /lists/risks.csv"; exit; fi
      trap 'kill $$!; wait; exit 1' TERM
      if [ ! -e /state/model.safetensors ]; then institution_node serve --once & wait $$!; fi
      exec institution_node predict --out /lists/risks.csv

services:
  coordinator-setup:
    <<: *setup
    build: { context: .., dockerfile: deploy/Dockerfile }
    pull_policy: build
    entrypoint: [coordinator, init]
    volumes: [coordinator-state:/state, federation:/federation]

  coordinator:
    <<: *party
    # With no --new, a restart resumes the run, or finds it finished. It never starts another.
    command: [coordinator, run]
    restart: on-failure:5
    environment:
      FLPADPM_ROUNDS: ${FLPADPM_ROUNDS:-100}
      FLPADPM_GRACE: 600 # for the nodes to start, which on one machine they all do at once
    healthcheck:
      test: [CMD, coordinator, status, --health]
    volumes: [coordinator-state:/state, federation:/federation:ro]
    depends_on:
      coordinator-setup: &done { condition: service_completed_successfully }
      college-setup: *done
      institute-setup: *done
      polytechnic-setup: *done
      university-setup: *done

  college-setup:
    <<: *setup
    command: [college, --learners=800, --seed=0]
    volumes: [college-state:/state, college-data:/data, federation:/federation]

  college:
    <<: *node
    volumes:
      - college-state:/state
      - college-data:/data:ro
      - college-lists:/lists
      - federation:/federation:ro

  institute-setup:
    <<: *setup
    command: [institute, --learners=2000, --seed=1]
    volumes: [institute-state:/state, institute-data:/data, federation:/federation]

  institute:
    <<: *node
    volumes:
      - institute-state:/state
      - institute-data:/data:ro
      - institute-lists:/lists
      - federation:/federation:ro

  polytechnic-setup:
    <<: *setup
    command: [polytechnic, --learners=4000, --seed=2]
    volumes: [polytechnic-state:/state, polytechnic-data:/data, federation:/federation]

  polytechnic:
    <<: *node
    volumes:
      - polytechnic-state:/state
      - polytechnic-data:/data:ro
      - polytechnic-lists:/lists
      - federation:/federation:ro

  university-setup:
    <<: *setup
    command: [university, --learners=9000, --seed=3]
    volumes: [university-state:/state, university-data:/data, federation:/federation]

  university:
    <<: *node
    volumes:
      - university-state:/state
      - university-data:/data:ro
      - university-lists:/lists
      - federation:/federation:ro

networks:
  default:
    internal: true

volumes:
  federation:
  coordinator-state:
  college-state:
  college-data:
  college-lists:
  institute-state:
  institute-data:
  institute-lists:
  polytechnic-state:
  polytechnic-data:
  polytechnic-lists:
  university-state:
  university-data:
  university-lists:
