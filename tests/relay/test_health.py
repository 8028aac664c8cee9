import threading

from prometheus_client import CollectorRegistry

from enforcer.kafka.cluster import Cluster
from enforcer.relay import service
from enforcer.relay.processor import Processor
from enforcer.relay.reload.file_watcher import ContractFiles
from enforcer.settings import Settings
from tests.support.waiting import wait_until


def test_a_loop_that_stops_turning_is_stuck(bootstrap, new_line, directory, unique, monkeypatch):

    new_line(wire="bare")
    cluster = Cluster(Settings(bootstrap, unique))
    relay = service.Relay(cluster, None, ContractFiles([directory]), CollectorRegistry())
    stop = threading.Event()
    running = threading.Thread(target=relay.run, args=(stop,))
    running.start()
    try:
        wait_until(lambda: not relay.unready())
        assert not relay.stuck()
        monkeypatch.setattr(service, "STUCK_AFTER_TRANSACTIONS", 0.1)
        monkeypatch.setattr(Processor, "_fetch", lambda *_: stop.wait())
        wait_until(relay.stuck)
    finally:
        stop.set()
        running.join()
