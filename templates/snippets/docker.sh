docker run --rm {{ "--gpus all " if needs_gpu else "" }}{{ reference }}
