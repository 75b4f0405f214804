# An OpenAI-style server under load. Set MODEL to a GGUF file, and TOKENIZER to its tokenizer's
# name or folder. Any other server will do in its place.

serving:
  definition: ../../benchmarks/serving
  install_variant: cpu  # guidellm only sends requests
  indexes: {cpu: https://download.pytorch.org/whl/cpu}
  pip: {constraints: [torch==2.13.0]}  # as the standard suite, so that one download serves both
  service:
    # Each concurrency may send the same prompts, which must not come from a cache.
    command: [llama-server, -m, "${oc.env:MODEL}", --port, "{port}", -np, 4, --no-cache-prompt]
    ready: {http: "http://127.0.0.1:{port}/health"}
  command: [guidellm, run, --disable-progress, --override, profile.streams, "1,2,4"]
  argv:
    --backend: kind=openai_http,target=http://127.0.0.1:{port}
    --profile: kind=concurrent
    --constraint: kind=max_requests,count=24
    --tokenizer: kind=hf_auto,model=${oc.env:TOKENIZER}
    --data: kind=synthetic_text,prompt_tokens=128,output_tokens=64
    --output: kind=json,path=report.json
  reader: guidellm
