"""The paper's model, as an `Instance` and being played, and the bundled environments.

It may import `contracts` and all below. The bundled environments use only public names.
"""
