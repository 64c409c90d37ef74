from deconfound.runtime.ledger import GIVEN_UP, Ledger


def test_examples_given_up_since_the_last_success_are_counted():
    ledger = Ledger()
    ledger.open(None)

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
