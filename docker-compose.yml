# A Qdrant with the proxy in front. For the tests: QDRANT_URL=http://127.0.0.1:6333 make test
services:
  qdrant:
    image: ${QDRANT_IMAGE:-qdrant/qdrant:v1.19.0}
    command: ["./qdrant", "--uri", "http://127.0.0.1:6335"]
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
      QDRANT__CLUSTER__ENABLED: "true" # custom shard keys need distributed mode, even on one node
    ports:
      - "127.0.0.1:6333:6333"
      - "127.0.0.1:6334:6334"
    volumes:
      - storage:/qdrant/storage

  proxy:
    build: .
    command: ["http://qdrant:6333"]
    depends_on: [qdrant]
    stop_grace_period: 1m
    ports:
      - "127.0.0.1:6433:6433"
      - "127.0.0.1:6434:6434"

volumes:
  storage:
