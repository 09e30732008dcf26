import polars as pl

from institution_node.examples.course_slots import CourseSlots


def test_a_course_not_seen_in_training_takes_its_familys_slot_or_else_the_default():
    def table(**families):
        return pl.DataFrame({"course": list(families), "family": list(families.values())})

    slots = CourseSlots.of(table(a1="a", a2="a", solo="solo")).trained_on(
        table(a1="a", solo="solo")
    )
    best = slots.table(table(a1="a", a2="a", a3="a", rerun="solo", new="new"))[:, 0]
    family = slots.families["a"]
    assert best.tolist() == [slots.courses["a1"], family, family, slots.courses["solo"], 0]
