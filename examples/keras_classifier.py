"""Convert a Keras model to TOSA, and compare it with TensorFlow. Needs the `tensorflow` extra."""

import keras
import numpy as np

import tosmith

network = keras.Sequential(
    [
        keras.Input((32, 32, 3), batch_size=1, name="image"),
        keras.layers.Conv2D(8, 3, strides=2, padding="same"),
        keras.layers.BatchNormalization(),
        keras.layers.ReLU(),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(10, activation="softmax", name="scores"),
    ]
)

model = tosmith.load(network)
model.save("classifier.tosa")

image = np.random.default_rng(0).random((1, 32, 32, 3), np.float32)
scores = tosmith.compile(model).run({"image": image})["scores"]
np.testing.assert_allclose(scores, network(image), atol=1e-6)
print(f"wrote classifier.tosa, which agrees with Keras: {model}")
