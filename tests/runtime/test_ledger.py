from deconfound.runtime.ledger import GIVEN_UP, Ledger


def test_examples_given_up_since_the_last_success_are_counted():
    ledger = Ledger()
    ledger.open(None, allowance=0)

    def kills_its_worker(id):
        for _ in range(GIVEN_UP):
            ledger.begin(id)
            ledger.strikes([id])

    kills_its_worker("a")
    ledger.begin("fine")
    ledger.end("fine", None)
    kills_its_worker("b")
    kills_its_worker("c")
    assert (ledger.status().given_up, ledger.status().given_up_in_a_row) == (["a", "b", "c"], 2)


def test_a_request_waits_for_other_actors_reservations_and_a_dead_actors_are_dropped():
    ledger = Ledger()
    ledger.open(None, allowance=100)
    assert [ledger.reserve("a", 90), ledger.reserve("b", 20)] == ["granted", "wait"]
    ledger.spend("a", 10, 20, released=90)
    assert [ledger.reserve("b", 70), ledger.reserve("a", 1)] == ["granted", "wait"]
    ledger.ready("b")
    assert [ledger.reserve("a", 71), ledger.reserve("a", 70)] == ["refused", "granted"]
