repo: onnx-community/Kokoro-82M-v1.0-ONNX
revision: 1939ad2a8e416c0acfeecc08a694d14ef25f2231
sha256:
  tokenizer.json: 77a02c8e164413299b4b4c403b14f8e0e1c1b727db4d46a09d6327b861060a34
  onnx/model.onnx: 8fbea51ea711f2af382e88c833d9e288c6dc82ce5e98421ea61c058ce21a34cb
