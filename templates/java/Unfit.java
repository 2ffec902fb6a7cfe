package {{ package }};

/** Why a variant cannot run, as a sentence that lacks only the variant's name. */
final class Unfit extends Exception {
    private static final long serialVersionUID = 1;

    Unfit(String reason) {
        super(reason);
    }
}
