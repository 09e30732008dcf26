# One institution's node. Copy this file, as compose.yaml, to a folder that holds data/, state/,
# federation/, lists/ and a .env file. docs/deploy.md has the steps.
#   docker compose run --rm admin init --name NAME
#   docker compose run --rm node institution_node doctor
#   docker compose up --detach
#   docker compose run --rm predict
#
# These are the host's folders, so that `down --volumes` cannot take the privacy ledger with it.

x-confined: &confined
  image: ${FLPADPM_IMAGE:-flpadpm}
  pull_policy: never
  user: ${FLPADPM_USER:?Put the UID:GID that owns the folders in .env}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-by-hand: &by-hand
  <<: *confined
  profiles: [by-hand]
  network_mode: none
  healthcheck: { disable: true }

services:
  # It only dials out, and spends budget only in a run that the coordinator starts.
  node:
    <<: *confined
    command: [institution_node, serve]
    restart: unless-stopped
    environment:
      FLPADPM_COORDINATOR: ${FLPADPM_COORDINATOR:?Put the coordinator's HOST:PORT in .env}
    healthcheck:
      test: [CMD, institution_node, doctor, --health]
    volumes: [./state:/state, ./data:/data:ro, ./federation:/federation:ro]

  predict:
    <<: *by-hand
    command: [institution_node, predict, --out, /lists/risks.csv]
    volumes: [./state:/state, ./data:/data:ro, ./lists:/lists]

  # For every other command: init, check, evaluate, privacy-report, erase.
  admin:
    <<: *by-hand
    entrypoint: [institution_node]
    volumes: [./state:/state, ./data:/data, ./federation:/federation, ./lists:/lists]
