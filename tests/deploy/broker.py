"""One Kafka broker, from the jars that scripts/setup-kafka fetches."""

import os
import subprocess

from tests.support.backends import CACHE

TOPIC, PARTITIONS = "otlp_spans", 4
_JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{CACHE}/kafka/libs/*"]


class Broker:
    def __init__(self, cluster):
        assert (CACHE / "kafka/libs").exists(), "Kafka is missing; run scripts/setup-kafka"
        self._cluster, host = cluster, cluster.address("kafka")
        self._address, self._config = f"{host}:9092", cluster.directory / "kafka.properties"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{host}:9092,CONTROLLER://{host}:9093",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{host}:9093",
            "log.dirs": cluster.directory / "kafka",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
        }
        cluster.directory.mkdir(parents=True, exist_ok=True)
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "otelbridgeTestCluster0", "-c", self._config]
        subprocess.run([*_JAVA, *storage], check=True)
        self.start()
        topic = ["--topic", TOPIC, "--partitions", str(PARTITIONS), "--config", "max.message.bytes=4194304"]
        self._tool("TopicCommand", "--create", *topic)

    def start(self):
        self.process = self._cluster.run("kafka", 9092, [*_JAVA, "kafka.Kafka", self._config], os.environ)

    def keys_by_partition(self):
        """The set of (partition, key) of every message."""
        shown = [f"--property=print.{option}" for option in ("key=true", "partition=true", "value=false")]
        reading = ["--topic", TOPIC, "--from-beginning", "--timeout-ms", "15000"]
        lines = self._tool("consumer.ConsoleConsumer", *reading, *shown).splitlines()
        return {tuple(line.split("\t")) for line in lines if line.startswith("Partition:")}

    def _tool(self, name, *args):
        command = [*_JAVA, f"org.apache.kafka.tools.{name}", "--bootstrap-server", self._address, *args]
        return subprocess.check_output(command, text=True)
