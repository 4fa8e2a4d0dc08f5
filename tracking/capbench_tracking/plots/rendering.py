"""A figure as the content of a file."""

import io

from matplotlib import rcParams
from matplotlib.figure import Figure

from capbench_tracking.plots.style import house_style

# Without these, drawing the same figure again gives the same file.
_METADATA = {"png": {"Software": None}, "pdf": {"CreationDate": None}}


def rendered(figure: Figure, form: str, dpi: int | None = None) -> bytes:
    """Return a figure as ``png``, ``pdf`` or ``svg``. Its layout is final from then on."""
    content = io.BytesIO()
    with house_style(getattr(figure, "paper_font", None)):
        dpi = dpi or rcParams["savefig.dpi"]
        # Left to itself, `savefig` would draw the figure once more for its layout, in each format.
        layout = figure.get_layout_engine()
        if layout:
            figure.set_dpi(dpi)
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(content, format=form, dpi=dpi, metadata=_METADATA.get(form))
    return content.getvalue()
