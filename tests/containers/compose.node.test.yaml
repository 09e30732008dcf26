# Laid over deploy/compose.node.yaml, to put that node on the federation's internal network.
networks:
  default:
    name: flpadpm-test_default
    external: true
