task: custom_task:LinearPredictionTask
order: 16
data: {validation_share: 0.2}
batch_size: 8
crop_seconds: 0.5
optimizer: {rate: 0.05}
steps: 100
