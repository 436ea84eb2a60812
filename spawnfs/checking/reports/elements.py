"""Building HTML so that text can never become markup."""

from xml.etree.ElementTree import Element


def element(selector: str, /, *children: str | Element, **attributes: str) -> Element:
    """`selector` is a tag and its classes, as in `p.note`."""
    tag, *classes = selector.split(".")
    made = Element(tag, {"class": " ".join(classes), **attributes} if classes else attributes)
    for child in children:
        if isinstance(child, Element):
            made.append(child)
        elif len(made):
            made[-1].tail = (made[-1].tail or "") + child
        else:
            made.text = (made.text or "") + child
    return made
