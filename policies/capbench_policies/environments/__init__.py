"""The bundled environments. They use only the public interface, as yours would."""
