// A producer of Protobuf orders, with Confluent's serializer and franz-go.
//
// Usage: producer BOOTSTRAP REGISTRY TOPIC, with one order in Protobuf's JSON on each input line.
package main

import (
	"bufio"
	"context"
	"log"
	"os"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/protobuf"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"

	"producer/shop"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	bootstrap, url, topic := os.Args[1], os.Args[2], os.Args[3]
	registry := must(schemaregistry.NewClient(schemaregistry.NewConfig(url)))
	config := protobuf.NewSerializerConfig()
	// The default strategy asks for a route that only Confluent's newest registry has.
	config.SubjectNameStrategyType = serde.TopicNameStrategyType
	serializer := must(protobuf.NewSerializer(registry, serde.ValueSerde, config))
	client := must(kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.DefaultProduceTopic(topic)))
	defer client.Close()

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		order := &shop.Order{}
		must(order, protojson.Unmarshal(lines.Bytes(), order))
		record := &kgo.Record{Key: []byte(order.Id), Value: must(serializer.Serialize(topic, order))}
		must(client.ProduceSync(context.Background(), record).First())
	}
}
