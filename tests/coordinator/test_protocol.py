from flpadpm_proto.federation_pb2 import FromNode


def test_outside_secure_aggregation_a_node_can_send_only_these():
    """A new field here is a new way for data to leave a node, and needs a privacy argument."""

    def leaves(message):
        for field in message.fields:
            if field.message_type and field.message_type.fields and field.name != "contribution":
                yield from leaves(field.message_type)
            else:
                yield field.name

    assert set(leaves(FromNode.DESCRIPTOR)) == {
        *("protocol_version", "run_id", "min_threshold"),
        *("epsilon", "delta", "has_outcomes", "score_only"),
        *("joined", "contribution", "receive_only", "received", "refusal"),
        *("unknown", "faulty"),  # fingerprints of members
    }
