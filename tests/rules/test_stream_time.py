from enforcer.rules.stream.time import MAX_GUESSES, StreamTime

NOW = 1_800_000_000_000
OLD = NOW - 86_400_000


def after(*times):
    time = StreamTime()
    for each in times:
        time.advance(each, NOW)
    return time


def test_an_untrusted_time_follows_the_last_trusted_one_at_the_pace_of_the_clock():
    time = after(OLD, OLD + 5)
    assert time.time_of(None, NOW) == time.time_of(NOW * 2, NOW) == OLD + 5
    assert time.time_of(None, NOW + 100) == OLD + 105


def test_a_producer_that_is_slightly_ahead_is_capped_at_the_clock():
    assert after(OLD, OLD).time_of(NOW + 2000, NOW) == NOW


def test_a_timestamp_in_seconds_does_not_drag_the_next_guess_back():
    assert after(OLD, OLD, OLD // 1000).time_of(None, NOW) == OLD


def test_time_moves_only_where_two_records_agree():
    assert after(None, None, OLD, NOW, OLD + 1, None, NOW * 2).latest == OLD + 1
    assert after(OLD, NOW, NOW).latest == NOW


def test_a_stream_without_timestamps_runs_on_the_clock():
    assert after(*[None] * (MAX_GUESSES + 2)).latest == NOW


def test_a_rollback_takes_the_time_back():
    time = after(OLD, OLD)
    time.commit()
    time.advance(NOW, NOW)
    time.advance(NOW, NOW)
    time.rollback()
    assert (time.latest, time.time_of(None, NOW)) == (OLD, OLD)
