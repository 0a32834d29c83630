import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.module.afterburner.AfterburnerModule;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.core.fs.Path;
import org.apache.flink.formats.parquet.ParquetWriterFactory;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.OutputFileConfig;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;

/** The default place rules in Flink, embedded: Kafka to Parquet, exactly once. */
public class Beliefs {
  static final double ALPHA = 0.1;
  static final int FAIRNESS = 0, EFFICIENCY = 1, SAFETY = 2, CONGESTION = 3, RELIABILITY = 4;
  static final int SERVED = 1, DENIED = 2, CANCELED = 4, FIGHT = 8, BRUTAL = 16;
  static final Map<String, Integer> TAGS =
      Map.of(
          "queue_served", SERVED,
          "queue_denied", DENIED,
          "queue_canceled", CANCELED,
          "queue_fight", FIGHT,
          "guard_brutal", BRUTAL);
  static final Map<String, Double> CHANNELS =
      Map.of("DIRECT", 1.0, "OBSERVED", 0.75, "REPORT", 0.6, "RUMOR", 0.4, "PROTOCOL", 0.5);

  public static class Emotion {
    public double arousal, threat;
  }

  public static class Details {
    public int wait_ticks;
  }

  public static class Episode {
    public String episode_id, owner_agent_id, location_id, channel;
    public long ms, tick;
    public double importance, reliability;
    public Emotion emotion;
    public Details details;
    public List<String> tags;
  }

  /** As little of an episode as must be serialized to cross the keyBy. */
  public static class Evidence {
    public String episodeId, agent, place;
    public long ms, tick;
    public double weight, threat;
    public int tags, waitTicks;
  }

  public static class Belief {
    public double[] scores = new double[5];
    public long episodes;

    void nudge(int dimension, double impact) {
      scores[dimension] = scores[dimension] * (1 - ALPHA) + impact * ALPHA;
    }
  }

  public static class Update {
    public Evidence evidence;
    public Belief belief;
  }

  static class Decode extends AbstractDeserializationSchema<Evidence> {
    static final ObjectReader READER =
        new ObjectMapper()
            .registerModule(new AfterburnerModule())
            .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
            .readerFor(Episode.class)
            .with(StreamReadFeature.USE_FAST_DOUBLE_PARSER);

    @Override
    public Evidence deserialize(byte[] json) throws IOException {
      Episode episode = READER.readValue(json);
      Evidence evidence = new Evidence();
      evidence.episodeId = episode.episode_id;
      evidence.agent = episode.owner_agent_id;
      evidence.place = episode.location_id;
      evidence.ms = episode.ms;
      evidence.tick = episode.tick;
      evidence.weight =
          episode.importance
              * episode.reliability
              * CHANNELS.get(episode.channel)
              * (0.5 + 0.5 * episode.emotion.arousal)
              * (episode.channel.equals("DIRECT") ? 1 : 0.5);
      evidence.threat = episode.emotion.threat;
      evidence.waitTicks = episode.details.wait_ticks;
      for (String tag : episode.tags) evidence.tags |= TAGS.getOrDefault(tag, 0);
      return evidence;
    }
  }

  static class Apply extends RichMapFunction<Evidence, Update> {
    transient ValueState<Belief> state;
    transient Update update;

    @Override
    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("belief", Belief.class));
      update = new Update();
    }

    @Override
    public Update map(Evidence evidence) throws IOException {
      Belief belief = state.value();
      if (belief == null) belief = new Belief();
      double weight = evidence.weight;
      if ((evidence.tags & SERVED) != 0) {
        int wait = evidence.waitTicks;
        belief.nudge(FAIRNESS, 0.2 * weight);
        belief.nudge(EFFICIENCY, (wait <= 50 ? 0.2 : wait <= 200 ? 0.1 : 0.05) * weight);
        belief.nudge(RELIABILITY, 0.1 * weight);
      }
      if ((evidence.tags & DENIED) != 0) {
        belief.nudge(FAIRNESS, -0.4 * weight);
        belief.nudge(RELIABILITY, -0.4 * weight);
        if (evidence.threat != 0) belief.nudge(SAFETY, -0.1 * evidence.threat * weight);
      }
      if ((evidence.tags & CANCELED) != 0) {
        belief.nudge(EFFICIENCY, -0.3 * weight);
        belief.nudge(RELIABILITY, -0.3 * weight);
        belief.nudge(FAIRNESS, -0.1 * weight);
      }
      if ((evidence.tags & FIGHT) != 0) {
        belief.nudge(SAFETY, -0.6 * weight);
        belief.nudge(CONGESTION, 0.1 * weight);
        if ((evidence.tags & BRUTAL) != 0) belief.nudge(FAIRNESS, -0.1 * weight);
      }
      belief.episodes++;
      state.update(belief);
      update.evidence = evidence;
      update.belief = belief;
      return update;
    }
  }

  public static void main(String[] args) throws Exception {
    String address = args[0], topic = args[1], rows = args[3], state = args[4];
    Configuration settings = new Configuration();
    settings.setString("parallelism.default", "1");
    settings.setString("pipeline.object-reuse", "true");
    settings.setString("pipeline.generic-types", "false"); // Fail, rather than crawl on Kryo.
    settings.setString("state.backend.type", "hashmap");
    settings.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
    settings.setString("execution.checkpointing.interval", "5 s");
    settings.setString("execution.checkpointing.dir", "file://" + state);
    settings.setString("restart-strategy.type", "none");
    for (String listener :
        List.of("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host")) {
      settings.setString(listener, "127.0.0.1");
    }

    KafkaSource<Evidence> source =
        KafkaSource.<Evidence>builder()
            .setBootstrapServers(address)
            .setTopics(topic)
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setBounded(OffsetsInitializer.latest())
            .setProperty("max.poll.records", "8000")
            .setValueOnlyDeserializer(new Decode())
            .build();
    FileSink<Update> sink =
        FileSink.forBulkFormat(new Path(rows), new ParquetWriterFactory<>(UpdateWriter::open))
            .withBucketAssigner(new BasePathBucketAssigner<>())
            .withOutputFileConfig(new OutputFileConfig("part", ".parquet"))
            .build();

    StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(settings);
    flink
        .fromSource(source, WatermarkStrategy.noWatermarks(), "episodes")
        .keyBy(evidence -> evidence.agent + '\0' + evidence.place)
        .map(new Apply())
        .sinkTo(sink);
    flink.execute("beliefs");
  }
}
